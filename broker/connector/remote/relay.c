#include "broker/connector/core/masking.h"
#include "broker/connector/oauth/oauth.h"
#include "broker/connector/remote/exchange.h"
#include "broker/connector/remote/mirror.h"
#include "broker/mcp/stream.h"
#include "protocol/base/log.h"

#define MAX_QUEUED (256 * MIB)
/* The broker adds a little to what its own limit let in. */
#define LINE_MARGIN MIB

static Stream *broker;
static size_t max_bytes;

size_t relay_max_bytes(void) {
    return max_bytes;
}

static Buf *output(void) {
    if (stream_queued(broker) > MAX_QUEUED)
        server_exit("it sends more than can be passed on");
    return stream_output(broker);
}

void relay_failure(Str id, FailureKind kind, bool sent, const char *problem, uint64_t retry_after) {
    SCOPED(Buf) failure = {0};
    buf_putc(&failure, '{');
    json_add_number(&failure, "kind", kind);
    json_add_bool(&failure, "sent", sent);
    json_add_number(&failure, "retryAfter", retry_after);
    buf_putc(&failure, '}');
    SCOPED(Buf) masked = {0};
    if (mask_text(masking_masker(), &masked, str(problem)))
        problem = buf_text(&masked);
    rpc_put_failure(output(), id, problem, buf_str(&failure));
}

void relay_suspect_changes(void) {
    rpc_put_notification(output(), "notifications/tools/list_changed");
    rpc_put_notification(output(), "notifications/prompts/list_changed");
    rpc_put_notification(output(), "notifications/resources/list_changed");
}

/* ---- From the server ---- */

static void put_usable_tools(Buf *out, const Json *result) {
    json_open(out, "result", '{');
    json_add_members(out, result, LIST("tools"));
    json_open(out, "tools", '[');
    JSON_EACH (tool, json_get(result, "tools")) {
        Error error;
        if (mirror_learn(tool, &error)) {
            json_put_comma(out);
            buf_put(out, json_raw(tool));
        } else {
            log_line("%s has a tool withheld: %.*s: %s", server.name,
                     STR_FORMAT(str_head(json_raw(json_get(tool, "name")), 200)), error.text);
        }
    }
    buf_puts(out, "]}");
}

static void take_message(RemoteExchange *from, const Json *message) {
    Rpc rpc = {.id = json_get(message, "id"),
               .method = json_get(message, "method"),
               .result = json_get(message, "result")};
    if (json_is(rpc.method, JSON_NULL))
        rpc.method = NULL;
    RemoteExchange *answered = rpc.method ? NULL : exchange_find(json_raw(rpc.id));
    if (message->type != JSON_OBJECT)
        return;
    /* A server that shuts down ends its subscriptions so. They are taken up with its successor. */
    if (answered && answered->request_kind == REQUEST_KIND_SUBSCRIPTIONS && answered->streamed &&
        rpc.result)
        return;
    if (answered) {
        exchange_finish(answered);
        session_take_reply(answered, &rpc);
        if (answered->own)
            return;
    }
    bool lists_tools = answered && answered->request_kind == REQUEST_KIND_LIST_TOOLS &&
                       answered->mirrored.count &&
                       json_is(json_get(rpc.result, "tools"), JSON_ARRAY);
    Buf *out = output();
    rpc_open(out, (Str){0});
    size_t start = out->len;
    json_add_members(
        out, message,
        LIST("jsonrpc", FAILURE_KEY, RPC_RELATED, RPC_MASKED, lists_tools ? "result" : NULL));
    if (lists_tools)
        put_usable_tools(out, rpc.result);
    if (rpc.method && !from->own && from->request_kind != REQUEST_KIND_SUBSCRIPTIONS)
        json_add_raw(out, RPC_RELATED, str(from->id));
    rpc_close_noting_masked(out, mask_json_from(masking_masker(), out, start));
}

/* Such bytes never reach the broker, which could read lines of their own out of them. */
static void take_unusable(RemoteExchange *from, Str text, bool oversize, const char *problem) {
    Sniff sniff = {0};
    sniff_feed(&sniff, text);
    RemoteExchange *meant = exchange_find(str(sniff.id));
    if (!meant && oversize && from->id)
        meant = from;
    if (meant && !sniff.has_method)
        exchange_fail(meant, FAILURE_BROKEN, true, problem, 0);
}

void relay_take(RemoteExchange *from, Buf *text, bool oversize) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    buf_consume(text, rpc_padding(buf_str(text)));
    const Json *root = oversize ? NULL : json_parse(&doc, buf_str(text), &error);
    if (!root) {
        if (oversize)
            error_set(&error, "it is over the limit of %zu bytes (limits.messageBytes)", max_bytes);
        error_prefix(&error, "its reply is not valid");
        take_unusable(from, buf_str(text), oversize, error.text);
        return;
    }
    /* In valid JSON a line break is only space. */
    for (char *at = text->data; (at = strpbrk(at, "\r\n"));)
        *at = ' ';
    take_message(from, root);
    JSON_EACH (message, root)
        take_message(from, message);
}

/* ---- From the broker ---- */

static RequestKind request_kind_of(const Rpc *rpc) {
    static const char *const methods[] = {
        [REQUEST_KIND_DISCOVER] = "server/discover",
        [REQUEST_KIND_INITIALIZE] = "initialize",
        [REQUEST_KIND_INITIALIZED] = "notifications/initialized",
        [REQUEST_KIND_LIST_TOOLS] = "tools/list",
        [REQUEST_KIND_CALL] = "tools/call",
        [REQUEST_KIND_SUBSCRIPTIONS] = "subscriptions/listen",
    };
    for (size_t request_kind = REQUEST_KIND_OTHER + 1; request_kind < COUNT(methods);
         request_kind++)
        if (rpc_is(rpc, methods[request_kind]))
            return (RequestKind)request_kind;
    return REQUEST_KIND_OTHER;
}

/* An answer to a question of the server's may have the id of a call that was sent. */
static void refuse_line(const Sniff *sniff, const char *problem) {
    if (sniff->id[0] && !exchange_find(str(sniff->id)))
        relay_failure(str(sniff->id), FAILURE_REFUSED, false, problem, 0);
}

static void on_line(void *context UNUSED, char *line, size_t len) {
    SCOPED(JsonDoc) doc = {0};
    Rpc rpc;
    RpcFault fault;
    if (!rpc_parse(&rpc, &doc, line, len, &fault)) {
        refuse_line(&fault.sniff, fault.why.text);
        return;
    }
    if (rpc_is(&rpc, "notifications/cancelled")) {
        RemoteExchange *cancelled = exchange_find(json_raw(json_get(rpc.params, "requestId")));
        if (!cancelled || !exchange_cancel(cancelled))
            return;
    }
    AUTO_FREE char *version =
        json_cstring(json_get(json_get(rpc.params, "_meta"), MCP_META "protocolVersion"));
    if (version && session_is_old_transport()) {
        rpc_put_unknown_method(output(), json_raw(rpc.id));
        return;
    }
    RemoteExchange *exchange = remote_exchange_new(request_kind_of(&rpc), &rpc, (Str){line, len});
    if (version) {
        strings_add_owned(&exchange->mirrored, xprintf("MCP-Protocol-Version: %s", version));
        mirror_add_headers(&exchange->mirrored, &rpc);
    } else {
        session_note_request(&rpc, (Str){line, len});
    }
}

static void on_oversize(void *context UNUSED, const Sniff *sniff) {
    refuse_line(sniff, "the request is over limits.messageBytes");
}

static void on_broker_gone(void *context UNUSED) {
    stream_pause(broker, true);
    remote_session_close();
}

static void on_token(const char *problem, FailureKind kind, uint64_t retry_after) {
    if (problem)
        exchanges_fail_waiting(kind, problem, retry_after);
    exchanges_wake();
}

void relay_open(Message_remote_open *message) {
    server_init(message->server, message->settings, message->env, message->connect_ms);
    masking_add_settings(message->settings);
    if (server_setting("oauth"))
        saved_login_load(message->login);
    token_watch(on_token);
    max_bytes = message->message_bytes;
    streams_limit(max_bytes + LINE_MARGIN);
    broker = stream_new(
        steal_fd(&message->in), steal_fd(&message->out),
        (StreamHandler){on_line, on_oversize, on_broker_gone, on_broker_gone, NULL, NULL});
}
