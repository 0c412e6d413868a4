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
    SharedProxy *proxy;
    char *id, *progress_token;
    Request *request;
    Strings asked; /* the keys of the ServerRequests that were passed on */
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
    bool greeted; /* `initialize` has come, and with it `era` */
    Era era;
    bool wants_logs;
    VEC(Watch *) watches;
    uint64_t process; /* the start of the server that it was initialized with */
    TAILQ_HEAD(, ProxiedRequest) proxied;
};

static TAILQ_HEAD(, SharedProxy) shared_proxies = TAILQ_HEAD_INITIALIZER(shared_proxies);

static ProxiedRequest *proxied_new(SharedProxy *proxy, Str id) {
    ProxiedRequest *proxied = NEW(ProxiedRequest);
    proxied->proxy = proxy;
    proxied->id = str_dup(id);
    pool_hold(proxy->upstream);
    TAILQ_INSERT_TAIL(&proxy->proxied, proxied, entry);
    return proxied;
}

static void proxied_free(ProxiedRequest *proxied) {
    TAILQ_REMOVE(&proxied->proxy->proxied, proxied, entry);
    pool_release(proxied->proxy->upstream);
    strings_clear(&proxied->asked);
    free(proxied->id);
    free(proxied->progress_token);
    free(proxied);
}

static void shared_proxy_free(SharedProxy *proxy, const char *problem) {
    TAILQ_EACH_SAFE (proxied, &proxy->proxied, entry) {
        request_cancel(&proxied->request, "the caller has gone", (RecordOrigin){0}, NULL);
        proxied_free(proxied);
    }
    VEC_EACH (watch, &proxy->watches)
        watch_free(*watch);
    vec_clear(&proxy->watches);
    AUTO_FREE char *brief = str_dup(str_head(str(problem), MAX_PROBLEM_BYTES));
    link_send(broker.supervisor, session_closed, .session = proxy->session, .problem = brief);
    TAILQ_REMOVE(&shared_proxies, proxy, entry);
    stream_free(proxy->stream);
    bindings_clear(&proxy->bindings);
    free(proxy);
}

static void on_reply(void *context, const Reply *reply) {
    ProxiedRequest *proxied = context;
    Buf *out = stream_output(proxied->proxy->stream);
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
    } else if (reply->kind == REPLY_INVALID || proxied->proxy->upstream->stream) {
        rpc_put_error(out, str(proxied->id), RPC_INTERNAL_ERROR, reply->problem, (Str){0});
    } /* One that is lost with the process ends with the connection, as it would without a shared
         proxy. */
    if (stream_queued(proxied->proxy->stream) > MAX_QUEUED)
        broker_wake();
    proxied_free(proxied);
}

/* The caller's broker records it. A run's label starts with its shared proxy's session. */
static void on_late(const char *run, const char *id, const Reply *reply) {
    TAILQ_EACH_SAFE (proxy, &shared_proxies, entry)
        if (proxy->session == strtoull(run, NULL, 10))
            on_reply(proxied_new(proxy, str(id)), reply);
}

static void on_progress(void *context, const Json *params) {
    ProxiedRequest *proxied = context;
    if (!proxied->progress_token[0] || stream_queued(proxied->proxy->stream) > MIB)
        return;
    Buf *out = stream_output(proxied->proxy->stream);
    rpc_open_request(out, (Str){0}, "notifications/progress");
    json_add_raw(out, "progressToken", str(proxied->progress_token));
    json_add_members(out, params, LIST("progressToken"));
    rpc_close(out);
}

/* The id under which a ServerRequest is passed on: its place in `asked`, and its call. */
static char *server_request_id(const ProxiedRequest *proxied, size_t index) {
    return xprintf("\"%zu/%s\"", index, digest_of(str(proxied->id)).hex);
}

static void put_related(const ProxiedRequest *proxied, Str id, const Json *method,
                        const Json *params) {
    Buf *out = stream_output(proxied->proxy->stream);
    rpc_open(out, id);
    json_add_raw(out, "method", json_is(method, JSON_STRING) ? json_raw(method) : str("\"\""));
    json_open(out, "params", '{');
    json_add_members(out, params, LIST("task")); /* which this broker has seen to */
    buf_putc(out, '}');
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
    if (stream_queued(proxied->proxy->stream) <= MIB)
        put_related(proxied, (Str){0}, rpc->method, rpc->params);
}

static void on_task(void *context, const Json *state) {
    ProxiedRequest *proxied = context;
    if (stream_queued(proxied->proxy->stream) > MIB)
        return;
    Buf *out = stream_output(proxied->proxy->stream);
    rpc_open_request(out, (Str){0}, RPC_TASK_NOTICE);
    json_add_raw(out, "statusMessage", json_raw(json_get(state, "statusMessage")));
    buf_putc(out, '}');
    json_add_raw(out, RPC_RELATED, str(proxied->id));
    buf_puts(out, "}\n");
}

static void pass_answer(SharedProxy *proxy, const Rpc *rpc) {
    TAILQ_EACH_SAFE (proxied, &proxy->proxied, entry) {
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
    SharedProxy *proxy = context;
    if (stream_queued(proxy->stream) > MIB)
        return;
    Buf *out = stream_output(proxy->stream);
    rpc_open_request(out, (Str){0}, "notifications/resources/updated");
    json_add_members(out, params, LIST("_meta"));
    rpc_close(out);
}

/* Nobody waits for an answer to these. */
static void set_watch(SharedProxy *proxy, const Json *wanted, bool on) {
    AUTO_FREE char *uri = json_cstring(wanted);
    for (size_t i = 0; uri && i < proxy->watches.count; i++) {
        if (!streq(proxy->watches.data[i]->uri, uri))
            continue;
        if (!on) {
            watch_free(proxy->watches.data[i]);
            vec_remove(&proxy->watches, i);
        }
        return;
    }
    if (uri && on)
        vec_push(&proxy->watches, watch_new(proxy->upstream, uri, on_updated, proxy));
}

static bool is_connected(const SharedProxy *proxy) {
    return proxy->upstream->state == UPSTREAM_READY && proxy->process == proxy->upstream->starts;
}

static void pass_call(SharedProxy *proxy, const Rpc *rpc) {
    const Json *meta = json_get(rpc->params, "_meta");
    SCOPED(Buf) params = {0};
    SCOPED(Buf) passed_meta = {0};
    json_add_members(&params, rpc->params,
                     LIST("_meta", proxy->upstream->stateless ? "task" : NULL));
    json_add_members(&passed_meta, meta, LIST("progressToken", RPC_RUN));
    if (proxy->wants_logs)
        upstream_ask_for_logs(proxy->upstream, &passed_meta);
    const ServerConfig *server = config_server(broker.config, proxy->upstream->name);
    AUTO_FREE char *run =
        xprintf("%" PRIu64 " %.*s", proxy->session, STR_FORMAT(json_raw(json_get(meta, RPC_RUN))));
    Str abilities = str(server && server->sampling ? UPSTREAM_ABILITIES "," UPSTREAM_EXTENSIONS
                                                                        ",\"sampling\":{}"
                                                   : UPSTREAM_ABILITIES "," UPSTREAM_EXTENSIONS);
    ProxiedRequest *proxied = proxied_new(proxy, json_raw(rpc->id));
    proxied->progress_token = str_dup(json_raw(json_get(meta, "progressToken")));
    proxied->request = request_send(
        proxy->upstream, method_of(rpc) ? method_tool(method_of(rpc))->name : "tools/call",
        buf_str(&params), buf_str(&passed_meta),
        (RequestHandler){on_reply, on_progress, proxied, on_asked, on_notice, run, abilities,
                         on_late, .task = on_task, .asks_for_task = json_get(rpc->params, "task")});
}

static void pass_cancel(SharedProxy *proxy, const Json *params) {
    AUTO_FREE char *reason = json_cstring(json_get(params, "reason"));
    TAILQ_EACH_SAFE (proxied, &proxy->proxied, entry) {
        if (str_equal(str(proxied->id), json_raw(json_get(params, "requestId")))) {
            request_cancel(&proxied->request, reason,
                           (RecordOrigin){.run = proxied->request ? proxied->request->run : NULL},
                           proxied->id);
            proxied_free(proxied);
        }
    }
}

static void wait_for_server(SharedProxy *proxy, const Rpc *rpc) {
    ProxiedRequest *proxied = proxied_new(proxy, json_raw(rpc->id));
    proxied->is_listing = rpc_is(rpc, "tools/list");
    if (proxied->is_listing) {
        listing_refresh(proxy->upstream);
    } else {
        double era = json_double(json_get(json_get(rpc->params, "_meta"), RPC_ERA), ERA_ANY);
        proxy->era = era == ERA_LEGACY      ? ERA_LEGACY
                     : era == ERA_STATELESS ? ERA_STATELESS
                                            : ERA_ANY;
        proxy->greeted = true;
    }
    proxied->fresh_at = listing_fresh_at(proxy->upstream);
    broker_wake();
}

static void on_line(void *context, char *line, size_t len) {
    SharedProxy *proxy = context;
    SCOPED(JsonDoc) doc = {0};
    Rpc rpc;
    RpcFault fault;
    if (!rpc_parse(&rpc, &doc, line, len, &fault)) {
        rpc_put_error(stream_output(proxy->stream), str(fault.sniff.id), fault.code, fault.why.text,
                      (Str){0});
    } else if (rpc_is(&rpc, "notifications/cancelled")) {
        pass_cancel(proxy, rpc.params);
    } else if (!rpc.method) {
        pass_answer(proxy, &rpc);
    } else if (!rpc.id) {
        return;
    } else if (rpc_is(&rpc, "resources/subscribe") || rpc_is(&rpc, "resources/unsubscribe")) {
        set_watch(proxy, json_get(rpc.params, "uri"), rpc_is(&rpc, "resources/subscribe"));
    } else if (rpc_is(&rpc, "logging/setLevel")) {
        proxy->wants_logs = true;
    } else if (rpc_is(&rpc, "initialize") || rpc_is(&rpc, "tools/list")) {
        wait_for_server(proxy, &rpc);
    } else if (rpc_is(&rpc, "tools/call") || method_of(&rpc)) {
        if (is_connected(proxy))
            pass_call(proxy, &rpc);
    } else {
        /* Any answer satisfies a ping, and whether the server lives is this broker's to find. */
        if (rpc_is(&rpc, "ping"))
            upstream_check_alive(proxy->upstream);
        rpc_put_unknown_method(stream_output(proxy->stream), json_raw(rpc.id));
    }
}

static void on_oversize(void *context, const Sniff *sniff) {
    SharedProxy *proxy = context;
    rpc_put_error(stream_output(proxy->stream), str(sniff->id), RPC_INVALID_REQUEST,
                  "the request is over limits.messageBytes", (Str){0});
}

static void on_closed(void *proxy) {
    shared_proxy_free(proxy, NULL);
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
    json_add_raw(out, "tasks", str(can->tasks ? "{\"requests\":{\"tools\":{\"call\":{}}}}" : NULL));
    buf_putc(out, '}');
}

static void tell_change(SharedProxy *proxy, uint64_t *told, uint64_t changes, const char *notice) {
    if (!proxy->process || *told == changes)
        return;
    *told = changes;
    rpc_put_notification(stream_output(proxy->stream), notice);
}

static void answer_waiting(ProxiedRequest *proxied) {
    SharedProxy *proxy = proxied->proxy;
    const Catalog *catalog = proxy->upstream->catalog;
    Buf *out = stream_output(proxy->stream);
    rpc_open_result(out, str(proxied->id));
    if (proxied->is_listing) {
        catalog_add_tools_member(out, catalog);
    } else {
        buf_puts(out, "\"protocolVersion\":\"" MCP_NEWEST_LEGACY "\",\"serverInfo\":" MCP_SELF);
        add_capabilities(&proxy->upstream->can, out);
        json_add_text(out, "instructions", catalog->instructions);
        json_open(out, "_meta", '{');
        if (!handshake_has_one_era(proxy->upstream))
            json_add_number(out, RPC_ERA, proxy->upstream->spoken);
        buf_putc(out, '}');
        proxy->process = proxy->upstream->starts;
        proxy->tools_told = proxy->upstream->listing.changes;
    }
    rpc_close(out);
    proxied_free(proxied);
}

/* Until its handshake is answered, when no call is under way. */
static void follow_era(SharedProxy *proxy) {
    bindings_follow_era(&proxy->bindings, proxy->era);
    Upstream *upstream = proxy->bindings.data[0].upstream;
    if (upstream == proxy->upstream)
        return;
    TAILQ_EACH_SAFE (proxied, &proxy->proxied, entry) {
        pool_hold(upstream);
        pool_release(proxy->upstream);
        proxied->fresh_at = listing_fresh_at(upstream);
    }
    proxy->upstream = upstream;
    proxy->failed_starts = upstream->failed_starts;
}

static void shared_proxy_poll(SharedProxy *proxy) {
    if (!proxy->greeted)
        return;
    if (!proxy->process && !proxy->watches.count)
        follow_era(proxy);
    Upstream *upstream = proxy->upstream;
    bool lost = proxy->process ? !is_connected(proxy) && upstream->state != UPSTREAM_ENDING
                               : upstream->failed_starts != proxy->failed_starts;
    if (lost || stream_queued(proxy->stream) > MAX_QUEUED) {
        shared_proxy_free(proxy, upstream->problem ? upstream->problem : "it was stopped");
        return;
    }
    upstream_start(upstream);
    if (upstream->state != UPSTREAM_READY)
        return;
    TAILQ_EACH_SAFE (proxied, &proxy->proxied, entry)
        if (!proxied->request && upstream->listing.finished >= proxied->fresh_at)
            answer_waiting(proxied);
    tell_change(proxy, &proxy->tools_told, upstream->listing.changes,
                "notifications/tools/list_changed");
    tell_change(proxy, &proxy->prompts_told, upstream->offers[OFFER_PROMPTS].changes,
                "notifications/prompts/list_changed");
    tell_change(proxy, &proxy->resources_told, upstream->offers[OFFER_RESOURCES].changes,
                "notifications/resources/list_changed");
}

void shared_proxies_poll(void) {
    TAILQ_EACH_SAFE (proxy, &shared_proxies, entry)
        shared_proxy_poll(proxy);
}

void shared_proxy_open(Message_session_open *message, Bindings *bindings) {
    SharedProxy *proxy = NEW(SharedProxy);
    proxy->session = message->session;
    proxy->stream =
        stream_new(steal_fd(&message->in), steal_fd(&message->out),
                   (StreamHandler){on_line, on_oversize, on_closed, on_closed, NULL, proxy});
    bindings_replace(&proxy->bindings, bindings);
    TAILQ_INIT(&proxy->proxied);
    TAILQ_INSERT_TAIL(&shared_proxies, proxy, entry);
    proxy->upstream = proxy->bindings.count == 1 ? proxy->bindings.data[0].upstream : NULL;
    if (!proxy->upstream) {
        shared_proxy_free(proxy, "it cannot be started");
        return;
    }
    proxy->failed_starts = proxy->upstream->failed_starts;
    broker_wake();
}

void shared_proxy_close(uint64_t session) {
    TAILQ_EACH_SAFE (proxy, &shared_proxies, entry)
        if (proxy->session == session)
            shared_proxy_free(proxy, NULL);
}
