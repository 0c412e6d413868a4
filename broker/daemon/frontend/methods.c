#include "broker/daemon/frontend/methods.h"

#include "broker/daemon/call/call.h"
#include "broker/daemon/call/exec_stream.h"
#include "broker/daemon/call/outbound.h"
#include "broker/daemon/call/task.h"
#include "broker/daemon/core/state_cache.h"

#define MAX_CLIENT_BYTES 128
#define MAX_INSTRUCTIONS_BYTES (32 * KIB)
#define MAX_CAPABILITIES_BYTES (64 * KIB)
#define MAX_NOTICES 200

static void note_client(AgentSession *session, const Json *info) {
    const Json *name = json_get(info, "name");
    if (!name || (session->client && json_string_is(name, session->client)))
        return;
    SCOPED(Buf) scratch = {0};
    free(session->client);
    session->client = str_dup(str_head(json_string(name, &scratch), MAX_CLIENT_BYTES));
}

static Buf *open_result(AgentSession *session, ReplyChannel channel, Str id, bool stateless) {
    Buf *out = session_output(session, channel);
    rpc_open_result(out, id);
    json_add_text(out, "resultType", stateless ? "complete" : NULL);
    return out;
}

/* The handshake waits for no server, so these are the instructions that were pinned before. */
static void add_instructions(Buf *out) {
    SCOPED(Buf) all = {0};
    VEC_EACH (server, &broker.config->servers) {
        const char *text = state_cache_get(SPACE_INSTRUCTIONS, server->name);
        if (text && text[0] && server->tools.usual == EXPOSURE_DIRECT &&
            !broker.config->roles.count && all.len + strlen(text) <= MAX_INSTRUCTIONS_BYTES)
            buf_printf(&all, "%s## %s\n%s", all.len ? "\n\n" : "", server->name, text);
    }
    json_add_text(out, "instructions", all.data);
}

/* Nor is it known yet what they offer, so all is announced, and a list may turn out empty. */
static void add_capabilities(const char *version, Buf *out) {
    json_open(out, "capabilities", '{');
    json_add_raw(out, "tools", str("{\"listChanged\":true}"));
    if (broker.config->servers.count)
        json_add_spliced(
            out, str("\"resources\":{\"subscribe\":true,\"listChanged\":true},"
                     "\"prompts\":{\"listChanged\":true},\"completions\":{},\"logging\":{}"));
    if (broker.config->servers.count && streq(version, MCP_NEWEST_LEGACY))
        json_add_raw(out, "tasks",
                     str("{\"list\":{},\"cancel\":{},\"requests\":{\"tools\":{\"call\":{}}}}"));
    if (broker.config->servers.count)
        json_add_raw(out, "extensions",
                     str(streq(version, MCP_STATELESS) ? "{\"" MCP_APPS "\":{}," UPSTREAM_TASKS "}"
                                                       : "{\"" MCP_APPS "\":{}}"));
    buf_putc(out, '}');
}

static void keep_capabilities(AgentSession *session, const Json *capabilities) {
    bool usable = json_is(capabilities, JSON_OBJECT) && capabilities->len <= MAX_CAPABILITIES_BYTES;
    json_doc_clear(&session->capabilities_doc);
    session->capabilities = usable ? json_keep(&session->capabilities_doc, capabilities) : NULL;
}

static void initialize(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    const char *version = mcp_legacy_version(json_get(rpc->params, "protocolVersion"));
    note_client(session, json_get(rpc->params, "clientInfo"));
    keep_capabilities(session, json_get(rpc->params, "capabilities"));
    Buf *out = open_result(session, channel, json_raw(rpc->id), false);
    json_add_text(out, "protocolVersion", version ? version : MCP_NEWEST_LEGACY);
    add_capabilities(version ?: MCP_NEWEST_LEGACY, out);
    json_add_raw(out, "serverInfo", str(MCP_SELF));
    add_instructions(out);
    outbound_close(session, NULL, "initialize", out);
}

static void discover(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    Buf *out = open_result(session, channel, json_raw(rpc->id), true);
    json_add_list(out, "supportedVersions", LIST(MCP_STATELESS, MCP_LEGACY_VERSIONS));
    add_capabilities(MCP_STATELESS, out);
    json_add_spliced(out, str(MCP_UNCACHED ",\"_meta\":{\"" MCP_META "serverInfo\":" MCP_SELF "}"));
    add_instructions(out);
    outbound_close(session, NULL, "server/discover", out);
}

static void add_notice(Buf *out, size_t *count, char *notice) {
    if ((*count)++ < MAX_NOTICES) {
        json_put_comma(out);
        json_put_string(out, str(notice));
    }
    free(notice);
}

/* Why a person does not see what they expected. */
static void add_notices(const Run *run, Buf *out) {
    size_t count = 0;
    json_open(out, "_meta", '{');
    json_open(out, "postern/notices", '[');
    VEC_EACH (run_server, &run->servers)
        if (run_server->state == RUN_SERVER_FAILED)
            add_notice(out, &count,
                       xprintf("%s has no tools: %s", run_server->name, run_server->problem));
    VEC_EACH (run_server, &run->servers) {
        if (run_server->state != RUN_SERVER_JOINED)
            continue;
        if (run_server->held.count || run_server->instructions_held)
            add_notice(out, &count,
                       xprintf("%s has changed since it was pinned, and what changed is held; see "
                               "`postern pins`",
                               run_server->name));
        VEC_EACH (tool, &run_server->frozen->tools)
            if ((*tool)->problem)
                add_notice(out, &count,
                           xprintf("%s: the tool %s is withheld: %s", run_server->name,
                                   (*tool)->name, (*tool)->problem));
    }
    if (run->view.overflow)
        add_notice(out, &count,
                   xprintf("%zu tools do not fit in limits.tools; list_mcp_tools has them",
                           run->view.overflow));
    buf_puts(out, "]}");
}

void methods_answer_listings(AgentSession *session) {
    Run *run = session->run;
    if (session->listings.count == 0 || !run->ready)
        return;
    if (session->listing_is_new)
        run_want(run, NULL);
    session->listing_is_new = false;
    if (session->is_agent ? run_listing_wait_ms(run) > 0 : !run_settled(run, NULL))
        return;
    VEC_EACH (listing, &session->listings) {
        const bool stateless = listing->audience.stateless;
        Buf *out = open_result(session, listing->channel, str(listing->id), stateless);
        view_add_tools(run, listing->audience, out);
        if (stateless)
            json_add_spliced(out, str(MCP_UNCACHED));
        if (!session->is_agent)
            add_notices(run, out);
        outbound_close(session, NULL, "tools/list", out);
        if (stateless)
            notifications_note_stateless_listing(session);
        else
            notifications_note_listing(session, TOPIC_TOOLS);
        free(listing->id);
    }
    session->listings.count = 0;
}

static void list_tools(AgentSession *session, ReplyChannel channel, const Rpc *rpc,
                       bool stateless) {
    const Json *can = stateless
                          ? json_get(json_get(rpc->params, "_meta"), MCP_META "clientCapabilities")
                          : session->capabilities;
    Audience audience = {stateless, .tasks = json_get(can, "tasks") || !session->is_agent,
                         .apps = mcp_extension(can, MCP_APPS)};
    vec_push(&session->listings, (Deferred){str_dup(json_raw(rpc->id)), audience, channel});
    session->listing_is_new = true;
    methods_answer_listings(session);
    broker_wake();
}

/* Servers are shared, so each is asked for all its logs, and they are sifted here. */
static void set_log_level(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    int level = notifications_log_level(json_get(rpc->params, "level"));
    if (level < 0) {
        session_refuse_params(session, channel, rpc, "no such level");
        return;
    }
    session->notifications.min_level = level;
    session->notifications.level_is_set = true;
    rpc_close(open_result(session, channel, json_raw(rpc->id), false));
}

static void begin_turn(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    SCOPED(Buf) scratch = {0};
    link_send(broker.supervisor, agent_turn, session->id, clock_wall_ms());
    run_begin_turn(session->run, json_string(json_get(rpc->params, "intent"), &scratch));
    rpc_close(open_result(session, channel, json_raw(rpc->id), false));
}

/* What 2026-07-28 removed. */
static bool take_legacy_request(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    if (rpc_is(rpc, "initialize")) {
        initialize(session, channel, rpc);
    } else if (rpc_is(rpc, "ping")) {
        rpc_close(open_result(session, channel, json_raw(rpc->id), false));
    } else if (rpc_is(rpc, "logging/setLevel")) {
        set_log_level(session, channel, rpc);
    } else if (rpc_is(rpc, "resources/unsubscribe")) {
        notifications_unwatch(&session->notifications.legacy, json_get(rpc->params, "uri"));
        rpc_close(open_result(session, channel, json_raw(rpc->id), false));
    } else {
        return false;
    }
    return true;
}

static bool asks_for_later_page(const Rpc *rpc) {
    const Json *cursor = json_get(rpc->params, "cursor");
    return json_is(cursor, JSON_STRING) && !json_string_is(cursor, "") &&
           (rpc_is(rpc, "tools/list") || rpc_is(rpc, "tasks/list") ||
            method_is_list(method_of(rpc)));
}

/* A client that has probed may still turn to `initialize`. */
static void note_era(AgentSession *session, const Rpc *rpc, bool stateless) {
    if (!session->is_agent ||
        (session->era != ERA_ANY && (stateless || !rpc_is(rpc, "initialize"))))
        return;
    session->era = stateless ? ERA_STATELESS : ERA_LEGACY;
    bindings_follow_era(&session->bindings, session->era);
    broker_wake();
}

static void subscribe(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    if (!json_get(json_get(rpc->params, "notifications"), "taskIds") ||
        !tasks_refuse_undeclared(session, channel, rpc))
        notifications_listen(session, channel, rpc);
}

static void take_request(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    const Json *meta = json_get(rpc->params, "_meta");
    const Json *version = json_get(meta, MCP_META "protocolVersion");
    bool stateless = json_string_is(version, MCP_STATELESS);
    bool explains = session->verb == SESSION_VERB_EXPLAIN || session->verb == SESSION_VERB_REVIEW;
    if (stateless)
        note_client(session, json_get(meta, MCP_META "clientInfo"));
    note_era(session, rpc, stateless);

    if (version && !stateless && !mcp_legacy_version(version))
        rpc_put_unknown_version(session_output(session, channel), json_raw(rpc->id),
                                json_raw(version));
    else if (stateless && !json_is(json_get(meta, MCP_META "clientCapabilities"), JSON_OBJECT))
        session_refuse_params(session, channel, rpc, "_meta lacks " MCP_META "clientCapabilities");
    else if (rpc_is(rpc, explains ? "postern/explain" : "tools/call"))
        call_start(session, channel, rpc, stateless, explains);
    else if (asks_for_later_page(rpc))
        session_refuse_params(session, channel, rpc,
                              "the list has one page, so no cursor is valid");
    else if (method_of(rpc) && !(stateless && method_of(rpc) == METHOD_SUBSCRIBE))
        call_start(session, channel, rpc, stateless, false);
    else if (rpc_is(rpc, "tools/list"))
        list_tools(session, channel, rpc, stateless);
    else if (rpc_is(rpc, "postern/turn") && session->verb == SESSION_VERB_HOOK &&
             session->run->hosted)
        begin_turn(session, channel, rpc);
    else if (rpc_is(rpc, "server/discover"))
        discover(session, channel, rpc);
    else if (stateless && rpc_is(rpc, "subscriptions/listen"))
        subscribe(session, channel, rpc);
    else if (!tasks_take_request(session, channel, rpc, stateless) &&
             (stateless || !take_legacy_request(session, channel, rpc)))
        rpc_put_unknown_method(session_output(session, channel), json_raw(rpc->id));
}

static void cancel(AgentSession *session, const Json *id) {
    if (!id)
        return;
    TAILQ_EACH_SAFE (call, &session->calls, entry)
        if (json_equal(call->id, id) && !relay_is_parked(call) && !call->task)
            call_cancel(call, "the agent cancelled it");
    tasks_cancel_wait(session, id);
    notifications_cancel(session, MAIN_CHANNEL, id);
    for (size_t i = session->listings.count; i-- > 0;) {
        if (str_equal(str(session->listings.data[i].id), json_raw(id))) {
            free(session->listings.data[i].id);
            vec_remove(&session->listings, i);
        }
    }
}

void methods_take(AgentSession *session, ReplyChannel channel, const Rpc *rpc) {
    if (!rpc->method) {
        elicit_take_response(session, rpc);
        relay_take_response(session, rpc);
    } else if (rpc->id) {
        take_request(session, channel, rpc);
    } else if (rpc_is(rpc, "notifications/cancelled")) {
        cancel(session, json_get(rpc->params, "requestId"));
    } else if (rpc_is(rpc, "postern/resize")) {
        exec_stream_resize(session, rpc->params);
    }
}

void methods_close_channel(AgentSession *session, ReplyChannel channel) {
    TAILQ_EACH_SAFE (call, &session->calls, entry)
        if (call->channel == channel)
            call_cancel(call, "the agent closed its stream");
    notifications_cancel(session, channel, NULL);
}
