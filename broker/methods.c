#include "broker/call/call.h"
#include "broker/memory.h"

#define MOST_CLIENT_BYTES 128
#define MOST_INSTRUCTIONS_BYTES (32 * KIB)
#define MOST_SUBSCRIPTIONS 64
#define MOST_NOTICES 200
#define CAPABILITIES "\"capabilities\":{\"tools\":{\"listChanged\":true}}"
#define UNCACHED "\"ttlMs\":0,\"cacheScope\":\"private\""

static void note_client(Session *session, const Json *info) {
    const Json *name = json_get(info, "name");
    if (!name || (session->client && json_string_is(name, session->client)))
        return;
    SCOPED(Buf) scratch = {0};
    free(session->client);
    session->client = str_dup(str_head(json_string(name, &scratch), MOST_CLIENT_BYTES));
}

static Buf *open_result(Session *session, Lane lane, Str id, bool modern) {
    Buf *out = session_output(session, lane);
    rpc_open_result(out, id);
    json_add_text(out, "resultType", modern ? "complete" : NULL);
    return out;
}

/* The handshake waits for no server, so these are the instructions that were pinned before. */
static void add_instructions(Buf *out) {
    SCOPED(Buf) all = {0};
    VEC_EACH (server, &broker.config->servers) {
        const char *text = memory_get(SPACE_INSTRUCTIONS, server->name);
        if (text && text[0] && server->tools.usual == EXPOSURE_DIRECT &&
            !broker.config->roles.count && all.len + strlen(text) <= MOST_INSTRUCTIONS_BYTES)
            buf_printf(&all, "%s## %s\n%s", all.len ? "\n\n" : "", server->name, text);
    }
    json_add_text(out, "instructions", all.at);
}

static void initialize(Session *session, Lane lane, const Rpc *rpc) {
    const char *version = mcp_legacy_version(json_get(rpc->params, "protocolVersion"));
    note_client(session, json_get(rpc->params, "clientInfo"));
    session->can_elicit = elicit_is_offered(json_get(rpc->params, "capabilities"));
    Buf *out = open_result(session, lane, json_raw(rpc->id), false);
    json_add_text(out, "protocolVersion", version ? version : MCP_NEWEST_LEGACY);
    json_add_spliced(out, str(CAPABILITIES ",\"serverInfo\":" MCP_SELF));
    add_instructions(out);
    rpc_close(out);
}

static void discover(Session *session, Lane lane, const Rpc *rpc) {
    Buf *out = open_result(session, lane, json_raw(rpc->id), true);
    json_add_list(out, "supportedVersions", LIST(MCP_MODERN, MCP_LEGACY_VERSIONS));
    json_add_spliced(
        out, str(CAPABILITIES "," UNCACHED ",\"_meta\":{\"" MCP_META "serverInfo\":" MCP_SELF "}"));
    add_instructions(out);
    rpc_close(out);
}

static void add_notice(Buf *out, size_t *count, char *notice) {
    if ((*count)++ < MOST_NOTICES) {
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
    VEC_EACH (member, &run->members)
        if (member->state == MEMBER_FAILED)
            add_notice(out, &count, xprintf("%s has no tools: %s", member->name, member->problem));
    VEC_EACH (member, &run->members) {
        if (member->state != MEMBER_JOINED)
            continue;
        if (member->held.count || member->instructions_held)
            add_notice(out, &count,
                       xprintf("%s has changed since it was pinned, and what changed is held; see "
                               "`postern pins`",
                               member->name));
        VEC_EACH (tool, &member->frozen->tools)
            if ((*tool)->problem)
                add_notice(out, &count,
                           xprintf("%s: the tool %s is withheld: %s", member->name, (*tool)->name,
                                   (*tool)->problem));
    }
    if (run->view.overflow)
        add_notice(out, &count,
                   xprintf("%zu tools do not fit in limits.tools; list_mcp_tools has them",
                           run->view.overflow));
    buf_puts(out, "]}");
}

void methods_answer_listings(Session *session) {
    Run *run = session->run;
    if (session->listings.count == 0 || !run->ready)
        return;
    if (session->listing_is_new)
        run_want(run, NULL);
    session->listing_is_new = false;
    if (session->is_agent ? run_listing_wait_ms(run) > 0 : !run_settled(run, NULL))
        return;
    VEC_EACH (listing, &session->listings) {
        Buf *out = open_result(session, listing->lane, str(listing->id), listing->modern);
        view_add_tools(run, listing->modern, out);
        if (listing->modern)
            json_add_spliced(out, str(UNCACHED));
        if (!session->is_agent)
            add_notices(run, out);
        rpc_close(out);
        session->listed_legacy |= !listing->modern;
        free(listing->id);
    }
    session->listings.count = 0;
    session->told = run->view.hash;
    if (session->subscriptions.count == 0)
        session->told_fixed = run->view.fixed_hash;
}

static void list_tools(Session *session, Lane lane, const Rpc *rpc, bool modern) {
    const Json *cursor = json_get(rpc->params, "cursor");
    if (json_is(cursor, JSON_STRING) && !json_string_is(cursor, "")) {
        rpc_put_error(session_output(session, lane), json_raw(rpc->id), RPC_INVALID_PARAMS,
                      "the list has one page, so no cursor is valid", (Str){0});
        return;
    }
    vec_push(&session->listings, (Deferred){str_dup(json_raw(rpc->id)), modern, lane});
    session->listing_is_new = true;
    methods_answer_listings(session);
    broker_wake();
}

static void add_subscription_meta(Buf *out, const Deferred *subscription) {
    json_open(out, "_meta", '{');
    json_add_raw(out, MCP_META "subscriptionId", str(subscription->id));
    buf_putc(out, '}');
}

static void send_changed(Session *session, const Deferred *subscription) {
    Buf *out = session_output(session, subscription ? subscription->lane : LANE_MAIN);
    rpc_open_request(out, (Str){0}, "notifications/tools/list_changed");
    if (subscription)
        add_subscription_meta(out, subscription);
    rpc_close(out);
}

bool methods_tell_changes(Session *session) {
    const View *view = &session->run->view;
    bool legacy = session->listed_legacy && !streq(session->told.hex, view->hash.hex);
    if (legacy) {
        session->told = view->hash;
        send_changed(session, NULL);
    }
    if (session->subscriptions.count && !streq(session->told_fixed.hex, view->fixed_hash.hex)) {
        session->told_fixed = view->fixed_hash;
        VEC_EACH (subscription, &session->subscriptions)
            send_changed(session, subscription);
    }
    return legacy;
}

static void end_subscription(Session *session, Deferred *subscription) {
    Buf *out = open_result(session, subscription->lane, str(subscription->id), true);
    add_subscription_meta(out, subscription);
    rpc_close(out);
    free(subscription->id);
}

void methods_end_subscriptions(Session *session) {
    VEC_EACH (subscription, &session->subscriptions)
        end_subscription(session, subscription);
    session->subscriptions.count = 0;
}

static void subscribe(Session *session, Lane lane, const Rpc *rpc) {
    const Json *wanted = json_get(rpc->params, "notifications");
    bool tools = json_is_true(json_get(wanted, "toolsListChanged"));
    Buf *out = session_output(session, lane);
    if (!json_is(wanted, JSON_OBJECT) || session->subscriptions.count == MOST_SUBSCRIPTIONS) {
        rpc_put_error(out, json_raw(rpc->id), RPC_INVALID_PARAMS,
                      wanted ? "too many subscriptions, or a bad filter" : "no notifications named",
                      (Str){0});
        return;
    }
    Deferred subscription = {str_dup(json_raw(rpc->id)), true, lane};
    rpc_open_request(out, (Str){0}, "notifications/subscriptions/acknowledged");
    add_subscription_meta(out, &subscription);
    json_add_raw(out, "notifications", str(tools ? "{\"toolsListChanged\":true}" : "{}"));
    rpc_close(out);
    if (!tools) {
        end_subscription(session, &subscription);
        return;
    }
    if (!session->told_fixed.hex[0])
        session->told_fixed = session->run->view.fixed_hash;
    vec_push(&session->subscriptions, subscription);
    broker_wake();
}

static void cancel(Session *session, const Json *id) {
    TAILQ_EACH_SAFE (call, &session->calls, entry)
        if (id && json_equal(call->id, id))
            call_cancel(call, "the agent cancelled it");
    for (size_t i = session->subscriptions.count; i-- > 0;) {
        if (str_equal(str(session->subscriptions.at[i].id), json_raw(id))) {
            free(session->subscriptions.at[i].id);
            vec_remove(&session->subscriptions, i);
        }
    }
}

static void refuse_version(Session *session, Lane lane, const Rpc *rpc, const Json *version) {
    SCOPED(Buf) data = {0};
    buf_putc(&data, '{');
    json_add_list(&data, "supported", LIST(MCP_MODERN, MCP_LEGACY_VERSIONS));
    json_add_raw(&data, "requested", json_raw(version));
    buf_putc(&data, '}');
    rpc_put_error(session_output(session, lane), json_raw(rpc->id), RPC_UNSUPPORTED_VERSION,
                  "Unsupported protocol version", buf_str(&data));
}

static void take_request(Session *session, Lane lane, const Rpc *rpc) {
    const Json *meta = json_get(rpc->params, "_meta");
    const Json *version = json_get(meta, MCP_META "protocolVersion");
    bool modern = json_string_is(version, MCP_MODERN);
    bool explains = streq(session->verb, "explain") || streq(session->verb, "review");
    if (modern)
        note_client(session, json_get(meta, MCP_META "clientInfo"));

    if (rpc_is(rpc, "initialize"))
        initialize(session, lane, rpc);
    else if (version && !modern && !mcp_legacy_version(version))
        refuse_version(session, lane, rpc, version);
    else if (modern && !json_is(json_get(meta, MCP_META "clientCapabilities"), JSON_OBJECT))
        rpc_put_error(session_output(session, lane), json_raw(rpc->id), RPC_INVALID_PARAMS,
                      "_meta lacks " MCP_META "clientCapabilities", (Str){0});
    else if (rpc_is(rpc, explains ? "postern/explain" : "tools/call"))
        call_start(session, lane, rpc, modern, explains);
    else if (rpc_is(rpc, "tools/list"))
        list_tools(session, lane, rpc, modern);
    else if (rpc_is(rpc, "server/discover"))
        discover(session, lane, rpc);
    else if (rpc_is(rpc, "ping"))
        rpc_close(open_result(session, lane, json_raw(rpc->id), modern));
    else if (modern && rpc_is(rpc, "subscriptions/listen"))
        subscribe(session, lane, rpc);
    else
        rpc_put_error(session_output(session, lane), json_raw(rpc->id), RPC_METHOD_NOT_FOUND,
                      "Method not found", (Str){0});
}

void methods_take(Session *session, Lane lane, const Rpc *rpc) {
    if (!rpc->method)
        elicit_take_response(session, rpc);
    else if (rpc->id)
        take_request(session, lane, rpc);
    else if (rpc_is(rpc, "notifications/cancelled"))
        cancel(session, json_get(rpc->params, "requestId"));
}

void methods_close_lane(Session *session, Lane lane) {
    TAILQ_EACH_SAFE (call, &session->calls, entry)
        if (call->lane == lane)
            call_cancel(call, "the agent closed its stream");
    for (size_t i = session->subscriptions.count; i-- > 0;) {
        if (session->subscriptions.at[i].lane == lane) {
            free(session->subscriptions.at[i].id);
            vec_remove(&session->subscriptions, i);
        }
    }
}
