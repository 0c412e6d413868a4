#include "broker/carrier.h"

#include "broker/call/offer.h"
#include "broker/mcp/failure.h"
#include "broker/upstream/request.h"
#include "broker/upstream/watch.h"

#include <inttypes.h>

#define MAX_QUEUED (192 * MIB)
#define MAX_PROBLEM_BYTES 1500

typedef struct Carrier Carrier;

/* A request from the other broker: passed on, or waiting for the server. */
typedef struct Carried {
    TAILQ_ENTRY(Carried) entry;
    Carrier *carrier;
    char *id, *progress_token;
    Request *request;
    Strings asked; /* the keys of the server's server requests that were passed on */
    bool is_listing;
    uint64_t fresh_at;
} Carried;

struct Carrier {
    TAILQ_ENTRY(Carrier) entry;
    uint64_t session;
    Stream *stream;
    Bindings bindings;
    Upstream *upstream;
    uint64_t failed_starts, tools_told, prompts_told, resources_told;
    bool wants_logs;
    VEC(Watch *) watches;
    uint64_t process; /* the start of the server that it was initialized with */
    TAILQ_HEAD(, Carried) carried;
};

static TAILQ_HEAD(, Carrier) carriers = TAILQ_HEAD_INITIALIZER(carriers);

static Carried *carried_new(Carrier *carrier, Str id) {
    Carried *carried = NEW(Carried);
    carried->carrier = carrier;
    carried->id = str_dup(id);
    pool_hold(carrier->upstream);
    TAILQ_INSERT_TAIL(&carrier->carried, carried, entry);
    return carried;
}

static void carried_free(Carried *carried) {
    TAILQ_REMOVE(&carried->carrier->carried, carried, entry);
    pool_release(carried->carrier->upstream);
    strings_clear(&carried->asked);
    free(carried->id);
    free(carried->progress_token);
    free(carried);
}

static void carrier_free(Carrier *carrier, const char *problem) {
    TAILQ_EACH_SAFE (carried, &carrier->carried, entry) {
        request_cancel(&carried->request, "the caller has gone", (RecordOrigin){0}, NULL);
        carried_free(carried);
    }
    VEC_EACH (watch, &carrier->watches)
        watch_free(*watch);
    vec_clear(&carrier->watches);
    AUTO_FREE char *brief = str_dup(str_head(str(problem), MAX_PROBLEM_BYTES));
    link_send(broker.supervisor, session_closed, .session = carrier->session, .problem = brief);
    TAILQ_REMOVE(&carriers, carrier, entry);
    stream_free(carrier->stream);
    bindings_clear(&carrier->bindings);
    free(carrier);
}

static void on_reply(void *context, const Reply *reply) {
    Carried *carried = context;
    Buf *out = stream_output(carried->carrier->stream);
    if (reply->failure) {
        rpc_put_failure(out, str(carried->id), reply->problem, json_raw(reply->failure));
    } else if (reply->kind == REPLY_RESULT) {
        rpc_open_result(out, str(carried->id));
        json_add_members(out, reply->value, NULL);
        buf_putc(out, '}');
        rpc_close_noting_masked(out, reply->masked);
    } else if (reply->kind == REPLY_ERROR) {
        rpc_open(out, str(carried->id));
        json_add_raw(out, "error", json_raw(reply->value));
        rpc_close_noting_masked(out, reply->masked);
    } else if (reply->kind == REPLY_INVALID) {
        rpc_put_error(out, str(carried->id), RPC_INTERNAL_ERROR, reply->problem, (Str){0});
    } /* A lost one ends with the connection, as it would without a carrier. */
    if (stream_queued(carried->carrier->stream) > MAX_QUEUED)
        broker_wake();
    carried_free(carried);
}

/* The caller's broker records it. A run's label starts with its carrier's session. */
static void on_late(const char *run, const char *id, const Reply *reply) {
    TAILQ_EACH_SAFE (carrier, &carriers, entry)
        if (carrier->session == strtoull(run, NULL, 10))
            on_reply(carried_new(carrier, str(id)), reply);
}

static void on_progress(void *context, const Json *params) {
    Carried *carried = context;
    if (!carried->progress_token[0] || stream_queued(carried->carrier->stream) > MIB)
        return;
    Buf *out = stream_output(carried->carrier->stream);
    rpc_open_request(out, (Str){0}, "notifications/progress");
    json_add_raw(out, "progressToken", str(carried->progress_token));
    json_add_members(out, params, LIST("progressToken"));
    rpc_close(out);
}

/* A server request's id on the way out names the call and the server request's place in `asked`. */
static char *server_request_id(const Carried *carried, size_t index) {
    return xprintf("\"%zu/%s\"", index, digest_of(str(carried->id)).hex);
}

static void put_related(const Carried *carried, Str id, const Json *method, const Json *params) {
    Buf *out = stream_output(carried->carrier->stream);
    rpc_open(out, id);
    json_add_raw(out, "method", json_is(method, JSON_STRING) ? json_raw(method) : str("\"\""));
    json_add_raw(out, "params", json_raw(params));
    json_add_raw(out, RPC_RELATED, str(carried->id));
    buf_puts(out, "}\n");
}

static void on_asked(void *context) {
    Carried *carried = context;
    TAILQ_EACH_SAFE (server_request, &carried->request->server_requests, entry) {
        if (list_has(strings_list(&carried->asked), server_request->key))
            continue;
        AUTO_FREE char *id = server_request_id(carried, carried->asked.count);
        strings_add(&carried->asked, server_request->key);
        put_related(carried, str(id), server_request->method, server_request->params);
    }
}

static void on_notice(void *context, const Rpc *rpc) {
    Carried *carried = context;
    if (stream_queued(carried->carrier->stream) <= MIB)
        put_related(carried, (Str){0}, rpc->method, rpc->params);
}

static void pass_answer(Carrier *carrier, const Rpc *rpc) {
    TAILQ_EACH_SAFE (carried, &carrier->carried, entry) {
        for (size_t i = 0; i < carried->asked.count; i++) {
            AUTO_FREE char *id = server_request_id(carried, i);
            ServerRequest *server_request =
                server_request_find(carried->request, carried->asked.data[i]);
            if (!server_request || !str_equal(str(id), json_raw(rpc->id)))
                continue;
            AUTO_FREE char *why = json_cstring(json_get(rpc->error, "message"));
            carried->asked.data[i][0] = '\0'; /* a later round may use the key again */
            if (json_is(rpc->result, JSON_OBJECT)) {
                server_request_answer(server_request, json_raw(rpc->result));
            } else if (!server_request_refuse(server_request, why ? why : "refused")) {
                request_forget(&carried->request);
                on_reply(carried, &(Reply){REPLY_INVALID, NULL, why ? why : "refused"});
            }
            return;
        }
    }
}

static void on_updated(void *context, const Json *params) {
    Carrier *carrier = context;
    if (stream_queued(carrier->stream) > MIB)
        return;
    Buf *out = stream_output(carrier->stream);
    rpc_open_request(out, (Str){0}, "notifications/resources/updated");
    json_add_members(out, params, LIST("_meta"));
    rpc_close(out);
}

/* Nobody waits for an answer to these. */
static void set_watch(Carrier *carrier, const Json *wanted, bool on) {
    AUTO_FREE char *uri = json_cstring(wanted);
    for (size_t i = 0; uri && i < carrier->watches.count; i++) {
        if (!streq(carrier->watches.data[i]->uri, uri))
            continue;
        if (!on) {
            watch_free(carrier->watches.data[i]);
            vec_remove(&carrier->watches, i);
        }
        return;
    }
    if (uri && on)
        vec_push(&carrier->watches, watch_new(carrier->upstream, uri, on_updated, carrier));
}

static bool is_connected(const Carrier *carrier) {
    return carrier->upstream->state == UPSTREAM_READY &&
           carrier->process == carrier->upstream->starts;
}

static void pass_call(Carrier *carrier, const Rpc *rpc) {
    const Json *meta = json_get(rpc->params, "_meta");
    SCOPED(Buf) params = {0};
    SCOPED(Buf) passed_meta = {0};
    json_add_members(&params, rpc->params, LIST("_meta"));
    json_add_members(&passed_meta, meta, LIST("progressToken", RPC_RUN));
    if (carrier->wants_logs)
        upstream_ask_for_logs(carrier->upstream, &passed_meta);
    const ServerConfig *server = config_server(broker.config, carrier->upstream->name);
    AUTO_FREE char *run = xprintf("%" PRIu64 " %.*s", carrier->session,
                                  STR_FORMAT(json_raw(json_get(meta, RPC_RUN))));
    Str abilities = str(server && server->sampling ? UPSTREAM_ABILITIES ",\"sampling\":{}"
                                                   : UPSTREAM_ABILITIES);
    Carried *carried = carried_new(carrier, json_raw(rpc->id));
    carried->progress_token = str_dup(json_raw(json_get(meta, "progressToken")));
    carried->request = request_send(
        carrier->upstream, method_of(rpc) ? method_tool(method_of(rpc))->name : "tools/call",
        buf_str(&params), buf_str(&passed_meta),
        (RequestHandler){on_reply, on_progress, carried, on_asked, on_notice, run, abilities,
                         on_late});
}

static void pass_cancel(Carrier *carrier, const Json *params) {
    AUTO_FREE char *reason = json_cstring(json_get(params, "reason"));
    TAILQ_EACH_SAFE (carried, &carrier->carried, entry) {
        if (str_equal(str(carried->id), json_raw(json_get(params, "requestId")))) {
            request_cancel(&carried->request, reason,
                           (RecordOrigin){.run = carried->request ? carried->request->run : NULL},
                           carried->id);
            carried_free(carried);
        }
    }
}

static void wait_for_server(Carrier *carrier, const Rpc *rpc) {
    Carried *carried = carried_new(carrier, json_raw(rpc->id));
    carried->is_listing = rpc_is(rpc, "tools/list");
    if (carried->is_listing)
        listing_refresh(carrier->upstream);
    carried->fresh_at = listing_fresh_at(carrier->upstream);
    broker_wake();
}

static void on_line(void *context, char *line, size_t len) {
    Carrier *carrier = context;
    SCOPED(JsonDoc) doc = {0};
    Rpc rpc;
    RpcFault fault;
    if (!rpc_parse(&rpc, &doc, line, len, &fault)) {
        rpc_put_error(stream_output(carrier->stream), str(fault.sniff.id), fault.code,
                      fault.why.text, (Str){0});
    } else if (rpc_is(&rpc, "notifications/cancelled")) {
        pass_cancel(carrier, rpc.params);
    } else if (!rpc.method) {
        pass_answer(carrier, &rpc);
    } else if (!rpc.id) {
        return;
    } else if (rpc_is(&rpc, "resources/subscribe") || rpc_is(&rpc, "resources/unsubscribe")) {
        set_watch(carrier, json_get(rpc.params, "uri"), rpc_is(&rpc, "resources/subscribe"));
    } else if (rpc_is(&rpc, "logging/setLevel")) {
        carrier->wants_logs = true;
    } else if (rpc_is(&rpc, "initialize") || rpc_is(&rpc, "tools/list")) {
        wait_for_server(carrier, &rpc);
    } else if (rpc_is(&rpc, "tools/call") || method_of(&rpc)) {
        if (is_connected(carrier))
            pass_call(carrier, &rpc);
    } else {
        /* Any answer satisfies a ping, and whether the server lives is this broker's to find. */
        if (rpc_is(&rpc, "ping"))
            upstream_check_alive(carrier->upstream);
        rpc_put_unknown_method(stream_output(carrier->stream), json_raw(rpc.id));
    }
}

static void on_oversize(void *context, const Sniff *sniff) {
    Carrier *carrier = context;
    rpc_put_error(stream_output(carrier->stream), str(sniff->id), RPC_INVALID_REQUEST,
                  "the request is over limits.messageBytes", (Str){0});
}

static void on_closed(void *carrier) {
    carrier_free(carrier, NULL);
}

static void add_capabilities(const Abilities *can, Buf *out) {
    json_open(out, "capabilities", '{');
    json_add_raw(out, "tools", str("{}"));
    json_add_raw(out, "resources",
                 str(can->subscribe   ? "{\"subscribe\":true}"
                     : can->resources ? "{}"
                                      : NULL));
    json_add_raw(out, "prompts", str(can->prompts ? "{}" : NULL));
    json_add_raw(out, "completions", str(can->completions ? "{}" : NULL));
    json_add_raw(out, "logging", str(can->logging ? "{}" : NULL));
    buf_putc(out, '}');
}

static void tell_change(Carrier *carrier, uint64_t *told, uint64_t changes, const char *notice) {
    if (!carrier->process || *told == changes)
        return;
    *told = changes;
    rpc_put_notification(stream_output(carrier->stream), notice);
}

static void answer_waiting(Carried *carried) {
    Carrier *carrier = carried->carrier;
    const Catalog *catalog = carrier->upstream->catalog;
    Buf *out = stream_output(carrier->stream);
    rpc_open_result(out, str(carried->id));
    if (carried->is_listing) {
        catalog_add_tools_member(out, catalog);
    } else {
        buf_puts(out, "\"protocolVersion\":\"" MCP_NEWEST_LEGACY "\",\"serverInfo\":" MCP_SELF);
        add_capabilities(&carrier->upstream->can, out);
        json_add_text(out, "instructions", catalog->instructions);
        carrier->process = carrier->upstream->starts;
        carrier->tools_told = carrier->upstream->listing.changes;
    }
    rpc_close(out);
    carried_free(carried);
}

static void carrier_poll(Carrier *carrier) {
    Upstream *upstream = carrier->upstream;
    bool lost = carrier->process ? !is_connected(carrier) && upstream->state != UPSTREAM_ENDING
                                 : upstream->failed_starts != carrier->failed_starts;
    if (lost || stream_queued(carrier->stream) > MAX_QUEUED) {
        carrier_free(carrier, upstream->problem ? upstream->problem : "it was stopped");
        return;
    }
    upstream_start(upstream);
    if (upstream->state != UPSTREAM_READY)
        return;
    TAILQ_EACH_SAFE (carried, &carrier->carried, entry)
        if (!carried->request && upstream->listing.finished >= carried->fresh_at)
            answer_waiting(carried);
    tell_change(carrier, &carrier->tools_told, upstream->listing.changes,
                "notifications/tools/list_changed");
    tell_change(carrier, &carrier->prompts_told, upstream->offers[OFFER_PROMPTS].changes,
                "notifications/prompts/list_changed");
    tell_change(carrier, &carrier->resources_told, upstream->offers[OFFER_RESOURCES].changes,
                "notifications/resources/list_changed");
}

void carriers_poll(void) {
    TAILQ_EACH_SAFE (carrier, &carriers, entry)
        carrier_poll(carrier);
}

void carrier_open(Message_session_open *message, Bindings *bindings) {
    Carrier *carrier = NEW(Carrier);
    carrier->session = message->session;
    carrier->stream =
        stream_new(steal_fd(&message->in), steal_fd(&message->out),
                   (StreamHandler){on_line, on_oversize, on_closed, on_closed, NULL, carrier});
    bindings_replace(&carrier->bindings, bindings);
    TAILQ_INIT(&carrier->carried);
    TAILQ_INSERT_TAIL(&carriers, carrier, entry);
    carrier->upstream = carrier->bindings.count == 1 ? carrier->bindings.data[0].upstream : NULL;
    if (!carrier->upstream) {
        carrier_free(carrier, "it cannot be started");
        return;
    }
    carrier->failed_starts = carrier->upstream->failed_starts;
    broker_wake();
}

void carrier_close(uint64_t session) {
    TAILQ_EACH_SAFE (carrier, &carriers, entry)
        if (carrier->session == session)
            carrier_free(carrier, NULL);
}
