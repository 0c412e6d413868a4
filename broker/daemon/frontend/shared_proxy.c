#include "broker/daemon/frontend/shared_proxy.h"

#include "broker/daemon/catalog/method.h"
#include "broker/daemon/upstream/request.h"
#include "broker/daemon/upstream/watch.h"
#include "broker/mcp/failure.h"

#include <inttypes.h>

#define MAX_QUEUED (192 * MIB)
#define MAX_PROBLEM_BYTES 1500

typedef struct SharedProxy SharedProxy;

/* A request from the other broker: passed on, or waiting for the server. */
typedef struct ProxiedRequest {
    TAILQ_ENTRY(ProxiedRequest) entry;
    SharedProxy *shared_proxy;
    char *id, *progress_token;
    Request *request;
    Strings asked; /* the keys of the server's server requests that were passed on */
    bool is_listing;
    uint64_t fresh_at;
} ProxiedRequest;

struct SharedProxy {
    TAILQ_ENTRY(SharedProxy) entry;
    uint64_t session;
    Stream *stream;
    Bindings bindings;
    Upstream *upstream;
    uint64_t failed_starts, tools_told, prompts_told, resources_told;
    bool wants_logs;
    VEC(Watch *) watches;
    uint64_t process; /* the start of the server that it was initialized with */
    TAILQ_HEAD(, ProxiedRequest) proxied;
};

static TAILQ_HEAD(, SharedProxy) shared_proxies = TAILQ_HEAD_INITIALIZER(shared_proxies);

static ProxiedRequest *proxied_new(SharedProxy *shared_proxy, Str id) {
    ProxiedRequest *proxied = NEW(ProxiedRequest);
    proxied->shared_proxy = shared_proxy;
    proxied->id = str_dup(id);
    pool_hold(shared_proxy->upstream);
    TAILQ_INSERT_TAIL(&shared_proxy->proxied, proxied, entry);
    return proxied;
}

static void proxied_free(ProxiedRequest *proxied) {
    TAILQ_REMOVE(&proxied->shared_proxy->proxied, proxied, entry);
    pool_release(proxied->shared_proxy->upstream);
    strings_clear(&proxied->asked);
    free(proxied->id);
    free(proxied->progress_token);
    free(proxied);
}

static void shared_proxy_free(SharedProxy *shared_proxy, const char *problem) {
    TAILQ_EACH_SAFE (proxied, &shared_proxy->proxied, entry) {
        request_cancel(&proxied->request, "the caller has gone", (RecordOrigin){0}, NULL);
        proxied_free(proxied);
    }
    VEC_EACH (watch, &shared_proxy->watches)
        watch_free(*watch);
    vec_clear(&shared_proxy->watches);
    AUTO_FREE char *brief = str_dup(str_head(str(problem), MAX_PROBLEM_BYTES));
    link_send(broker.supervisor, session_closed, .session = shared_proxy->session,
              .problem = brief);
    TAILQ_REMOVE(&shared_proxies, shared_proxy, entry);
    stream_free(shared_proxy->stream);
    bindings_clear(&shared_proxy->bindings);
    free(shared_proxy);
}

static void on_reply(void *context, const Reply *reply) {
    ProxiedRequest *proxied = context;
    Buf *out = stream_output(proxied->shared_proxy->stream);
    if (reply->failure) {
        rpc_put_failure(out, str(proxied->id), reply->problem, json_raw(reply->failure));
    } else if (reply->kind == REPLY_RESULT) {
        rpc_open_result(out, str(proxied->id));
        json_add_members(out, reply->value, NULL);
        buf_putc(out, '}');
        rpc_close_noting_masked(out, reply->masked);
    } else if (reply->kind == REPLY_ERROR) {
        rpc_open(out, str(proxied->id));
        json_add_raw(out, "error", json_raw(reply->value));
        rpc_close_noting_masked(out, reply->masked);
    } else if (reply->kind == REPLY_INVALID) {
        rpc_put_error(out, str(proxied->id), RPC_INTERNAL_ERROR, reply->problem, (Str){0});
    } /* A lost one ends with the connection, as it would without a shared proxy. */
    if (stream_queued(proxied->shared_proxy->stream) > MAX_QUEUED)
        broker_wake();
    proxied_free(proxied);
}

/* The caller's broker records it. A run's label starts with its shared proxy's session. */
static void on_late(const char *run, const char *id, const Reply *reply) {
    TAILQ_EACH_SAFE (shared_proxy, &shared_proxies, entry)
        if (shared_proxy->session == strtoull(run, NULL, 10))
            on_reply(proxied_new(shared_proxy, str(id)), reply);
}

static void on_progress(void *context, const Json *params) {
    ProxiedRequest *proxied = context;
    if (!proxied->progress_token[0] || stream_queued(proxied->shared_proxy->stream) > MIB)
        return;
    Buf *out = stream_output(proxied->shared_proxy->stream);
    rpc_open_request(out, (Str){0}, "notifications/progress");
    json_add_raw(out, "progressToken", str(proxied->progress_token));
    json_add_members(out, params, LIST("progressToken"));
    rpc_close(out);
}

/* A server request's id on the way out names the call and the server request's place in `asked`. */
static char *server_request_id(const ProxiedRequest *proxied, size_t index) {
    return xprintf("\"%zu/%s\"", index, digest_of(str(proxied->id)).hex);
}

static void put_related(const ProxiedRequest *proxied, Str id, const Json *method,
                        const Json *params) {
    Buf *out = stream_output(proxied->shared_proxy->stream);
    rpc_open(out, id);
    json_add_raw(out, "method", json_is(method, JSON_STRING) ? json_raw(method) : str("\"\""));
    json_add_raw(out, "params", json_raw(params));
    json_add_raw(out, RPC_RELATED, str(proxied->id));
    buf_puts(out, "}\n");
}

static void on_asked(void *context) {
    ProxiedRequest *proxied = context;
    TAILQ_EACH_SAFE (server_request, &proxied->request->server_requests, entry) {
        if (list_has(strings_list(&proxied->asked), server_request->key))
            continue;
        AUTO_FREE char *id = server_request_id(proxied, proxied->asked.count);
        strings_add(&proxied->asked, server_request->key);
        put_related(proxied, str(id), server_request->method, server_request->params);
    }
}

static void on_notice(void *context, const Rpc *rpc) {
    ProxiedRequest *proxied = context;
    if (stream_queued(proxied->shared_proxy->stream) <= MIB)
        put_related(proxied, (Str){0}, rpc->method, rpc->params);
}

static void pass_answer(SharedProxy *shared_proxy, const Rpc *rpc) {
    TAILQ_EACH_SAFE (proxied, &shared_proxy->proxied, entry) {
        for (size_t i = 0; i < proxied->asked.count; i++) {
            AUTO_FREE char *id = server_request_id(proxied, i);
            ServerRequest *server_request =
                server_request_find(proxied->request, proxied->asked.data[i]);
            if (!server_request || !str_equal(str(id), json_raw(rpc->id)))
                continue;
            AUTO_FREE char *why = json_cstring(json_get(rpc->error, "message"));
            proxied->asked.data[i][0] = '\0'; /* a later round may use the key again */
            if (json_is(rpc->result, JSON_OBJECT)) {
                server_request_answer(server_request, json_raw(rpc->result));
            } else if (!server_request_refuse(server_request, why ? why : "refused")) {
                request_forget(&proxied->request);
                on_reply(proxied, &(Reply){REPLY_INVALID, NULL, why ? why : "refused"});
            }
            return;
        }
    }
}

static void on_updated(void *context, const Json *params) {
    SharedProxy *shared_proxy = context;
    if (stream_queued(shared_proxy->stream) > MIB)
        return;
    Buf *out = stream_output(shared_proxy->stream);
    rpc_open_request(out, (Str){0}, "notifications/resources/updated");
    json_add_members(out, params, LIST("_meta"));
    rpc_close(out);
}

/* Nobody waits for an answer to these. */
static void set_watch(SharedProxy *shared_proxy, const Json *wanted, bool on) {
    AUTO_FREE char *uri = json_cstring(wanted);
    for (size_t i = 0; uri && i < shared_proxy->watches.count; i++) {
        if (!streq(shared_proxy->watches.data[i]->uri, uri))
            continue;
        if (!on) {
            watch_free(shared_proxy->watches.data[i]);
            vec_remove(&shared_proxy->watches, i);
        }
        return;
    }
    if (uri && on)
        vec_push(&shared_proxy->watches,
                 watch_new(shared_proxy->upstream, uri, on_updated, shared_proxy));
}

static bool is_connected(const SharedProxy *shared_proxy) {
    return shared_proxy->upstream->state == UPSTREAM_READY &&
           shared_proxy->process == shared_proxy->upstream->starts;
}

static void pass_call(SharedProxy *shared_proxy, const Rpc *rpc) {
    const Json *meta = json_get(rpc->params, "_meta");
    SCOPED(Buf) params = {0};
    SCOPED(Buf) passed_meta = {0};
    json_add_members(&params, rpc->params, LIST("_meta"));
    json_add_members(&passed_meta, meta, LIST("progressToken", RPC_RUN));
    if (shared_proxy->wants_logs)
        upstream_ask_for_logs(shared_proxy->upstream, &passed_meta);
    const ServerConfig *server = config_server(broker.config, shared_proxy->upstream->name);
    AUTO_FREE char *run = xprintf("%" PRIu64 " %.*s", shared_proxy->session,
                                  STR_FORMAT(json_raw(json_get(meta, RPC_RUN))));
    Str abilities = str(server && server->sampling ? UPSTREAM_ABILITIES ",\"sampling\":{}"
                                                   : UPSTREAM_ABILITIES);
    ProxiedRequest *proxied = proxied_new(shared_proxy, json_raw(rpc->id));
    proxied->progress_token = str_dup(json_raw(json_get(meta, "progressToken")));
    proxied->request = request_send(
        shared_proxy->upstream, method_of(rpc) ? method_tool(method_of(rpc))->name : "tools/call",
        buf_str(&params), buf_str(&passed_meta),
        (RequestHandler){on_reply, on_progress, proxied, on_asked, on_notice, run, abilities,
                         on_late});
}

static void pass_cancel(SharedProxy *shared_proxy, const Json *params) {
    AUTO_FREE char *reason = json_cstring(json_get(params, "reason"));
    TAILQ_EACH_SAFE (proxied, &shared_proxy->proxied, entry) {
        if (str_equal(str(proxied->id), json_raw(json_get(params, "requestId")))) {
            request_cancel(&proxied->request, reason,
                           (RecordOrigin){.run = proxied->request ? proxied->request->run : NULL},
                           proxied->id);
            proxied_free(proxied);
        }
    }
}

static void wait_for_server(SharedProxy *shared_proxy, const Rpc *rpc) {
    ProxiedRequest *proxied = proxied_new(shared_proxy, json_raw(rpc->id));
    proxied->is_listing = rpc_is(rpc, "tools/list");
    if (proxied->is_listing)
        listing_refresh(shared_proxy->upstream);
    proxied->fresh_at = listing_fresh_at(shared_proxy->upstream);
    broker_wake();
}

static void on_line(void *context, char *line, size_t len) {
    SharedProxy *shared_proxy = context;
    SCOPED(JsonDoc) doc = {0};
    Rpc rpc;
    RpcFault fault;
    if (!rpc_parse(&rpc, &doc, line, len, &fault)) {
        rpc_put_error(stream_output(shared_proxy->stream), str(fault.sniff.id), fault.code,
                      fault.why.text, (Str){0});
    } else if (rpc_is(&rpc, "notifications/cancelled")) {
        pass_cancel(shared_proxy, rpc.params);
    } else if (!rpc.method) {
        pass_answer(shared_proxy, &rpc);
    } else if (!rpc.id) {
        return;
    } else if (rpc_is(&rpc, "resources/subscribe") || rpc_is(&rpc, "resources/unsubscribe")) {
        set_watch(shared_proxy, json_get(rpc.params, "uri"), rpc_is(&rpc, "resources/subscribe"));
    } else if (rpc_is(&rpc, "logging/setLevel")) {
        shared_proxy->wants_logs = true;
    } else if (rpc_is(&rpc, "initialize") || rpc_is(&rpc, "tools/list")) {
        wait_for_server(shared_proxy, &rpc);
    } else if (rpc_is(&rpc, "tools/call") || method_of(&rpc)) {
        if (is_connected(shared_proxy))
            pass_call(shared_proxy, &rpc);
    } else {
        /* Any answer satisfies a ping, and whether the server lives is this broker's to find. */
        if (rpc_is(&rpc, "ping"))
            upstream_check_alive(shared_proxy->upstream);
        rpc_put_unknown_method(stream_output(shared_proxy->stream), json_raw(rpc.id));
    }
}

static void on_oversize(void *context, const Sniff *sniff) {
    SharedProxy *shared_proxy = context;
    rpc_put_error(stream_output(shared_proxy->stream), str(sniff->id), RPC_INVALID_REQUEST,
                  "the request is over limits.messageBytes", (Str){0});
}

static void on_closed(void *shared_proxy) {
    shared_proxy_free(shared_proxy, NULL);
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

static void tell_change(SharedProxy *shared_proxy, uint64_t *told, uint64_t changes,
                        const char *notice) {
    if (!shared_proxy->process || *told == changes)
        return;
    *told = changes;
    rpc_put_notification(stream_output(shared_proxy->stream), notice);
}

static void answer_waiting(ProxiedRequest *proxied) {
    SharedProxy *shared_proxy = proxied->shared_proxy;
    const Catalog *catalog = shared_proxy->upstream->catalog;
    Buf *out = stream_output(shared_proxy->stream);
    rpc_open_result(out, str(proxied->id));
    if (proxied->is_listing) {
        catalog_add_tools_member(out, catalog);
    } else {
        buf_puts(out, "\"protocolVersion\":\"" MCP_NEWEST_LEGACY "\",\"serverInfo\":" MCP_SELF);
        add_capabilities(&shared_proxy->upstream->can, out);
        json_add_text(out, "instructions", catalog->instructions);
        shared_proxy->process = shared_proxy->upstream->starts;
        shared_proxy->tools_told = shared_proxy->upstream->listing.changes;
    }
    rpc_close(out);
    proxied_free(proxied);
}

static void shared_proxy_poll(SharedProxy *shared_proxy) {
    Upstream *upstream = shared_proxy->upstream;
    bool lost = shared_proxy->process
                    ? !is_connected(shared_proxy) && upstream->state != UPSTREAM_ENDING
                    : upstream->failed_starts != shared_proxy->failed_starts;
    if (lost || stream_queued(shared_proxy->stream) > MAX_QUEUED) {
        shared_proxy_free(shared_proxy, upstream->problem ? upstream->problem : "it was stopped");
        return;
    }
    upstream_start(upstream);
    if (upstream->state != UPSTREAM_READY)
        return;
    TAILQ_EACH_SAFE (proxied, &shared_proxy->proxied, entry)
        if (!proxied->request && upstream->listing.finished >= proxied->fresh_at)
            answer_waiting(proxied);
    tell_change(shared_proxy, &shared_proxy->tools_told, upstream->listing.changes,
                "notifications/tools/list_changed");
    tell_change(shared_proxy, &shared_proxy->prompts_told, upstream->offers[OFFER_PROMPTS].changes,
                "notifications/prompts/list_changed");
    tell_change(shared_proxy, &shared_proxy->resources_told,
                upstream->offers[OFFER_RESOURCES].changes, "notifications/resources/list_changed");
}

void shared_proxies_poll(void) {
    TAILQ_EACH_SAFE (shared_proxy, &shared_proxies, entry)
        shared_proxy_poll(shared_proxy);
}

void shared_proxy_open(Message_session_open *message, Bindings *bindings) {
    SharedProxy *shared_proxy = NEW(SharedProxy);
    shared_proxy->session = message->session;
    shared_proxy->stream =
        stream_new(steal_fd(&message->in), steal_fd(&message->out),
                   (StreamHandler){on_line, on_oversize, on_closed, on_closed, NULL, shared_proxy});
    bindings_replace(&shared_proxy->bindings, bindings);
    TAILQ_INIT(&shared_proxy->proxied);
    TAILQ_INSERT_TAIL(&shared_proxies, shared_proxy, entry);
    shared_proxy->upstream =
        shared_proxy->bindings.count == 1 ? shared_proxy->bindings.data[0].upstream : NULL;
    if (!shared_proxy->upstream) {
        shared_proxy_free(shared_proxy, "it cannot be started");
        return;
    }
    shared_proxy->failed_starts = shared_proxy->upstream->failed_starts;
    broker_wake();
}

void shared_proxy_close(uint64_t session) {
    TAILQ_EACH_SAFE (shared_proxy, &shared_proxies, entry)
        if (shared_proxy->session == session)
            shared_proxy_free(shared_proxy, NULL);
}
