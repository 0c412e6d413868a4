/* The way of a request, up to the session that answers it. */
#include "broker/daemon/catalog/builtin.h"
#include "broker/daemon/frontend/http/http.h"

#include <event2/buffer.h>

#define METHODS "GET, POST, DELETE"

static enum evhttp_cmd_type verb_of(const HttpExchange *exchange) {
    return evhttp_request_get_command(exchange->request);
}

static bool is_legacy(const char *version) {
    return list_has(LIST(MCP_LEGACY_VERSIONS), version);
}

static bool refuse_verb(HttpExchange *exchange) {
    exchange_add_header(exchange, "Allow", exchange->headers.session ? METHODS : "POST");
    return exchange_refuse(exchange, HTTP_BADMETHOD, RPC_REFUSED,
                           "send POST; only a session takes GET and DELETE");
}

static void answer_preflight(HttpExchange *exchange) {
    const char *wanted = evhttp_find_header(evhttp_request_get_input_headers(exchange->request),
                                            "Access-Control-Request-Headers");
    exchange_add_header(exchange, "Access-Control-Allow-Methods", METHODS);
    if (wanted)
        exchange_add_header(exchange, "Access-Control-Allow-Headers", wanted);
    exchange_answer(exchange, HTTP_NOCONTENT, (Str){0});
}

/* Each step from here on returns false once it has answered the exchange, or made it wait. */

static bool check_path(HttpExchange *exchange) {
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(exchange->request));
    if (verb_of(exchange) == EVHTTP_REQ_OPTIONS) {
        answer_preflight(exchange);
        return false;
    }
    if (path && (exchange->endpoint->listen.auth & AUTH_JWT) &&
        verb_of(exchange) == EVHTTP_REQ_GET &&
        auth_is_metadata_path(&exchange->endpoint->listen, path)) {
        auth_answer_metadata(exchange);
        return false;
    }
    return (path && (streq(path, LISTEN_PATH) || streq(path, LISTEN_PATH "/"))) ||
           exchange_refuse(exchange, HTTP_NOTFOUND, RPC_REFUSED, "the endpoint is " LISTEN_PATH);
}

static bool read_body(HttpExchange *exchange) {
    static const char json[] = "application/json";
    const char *type = exchange->headers.content_type;
    /* A page can send any other type without asking first. */
    if (!type || strncasecmp(type, json, strlen(json)) != 0 || !strchr("; \t", type[strlen(json)]))
        return exchange_refuse(exchange, HTTP_UNSUPPORTED_TYPE, RPC_INVALID_REQUEST,
                               "the Content-Type must be %s", json);
    struct evbuffer *input = evhttp_request_get_input_buffer(exchange->request);
    size_t len = evbuffer_get_length(input);
    if (evbuffer_add(input, "", 1) < 0)
        abort();
    char *body = must(evbuffer_pullup(input, -1));
    RpcFault fault;
    if (!rpc_parse(&exchange->rpc, &exchange->doc, body, len, &fault)) {
        SCOPED(Buf) line = {0};
        rpc_put_error(&line, str(fault.sniff.id), fault.code, fault.why.text, (Str){0});
        exchange_answer(exchange, HTTP_BADREQUEST, buf_str(&line));
        return false;
    }
    /* It is only space here, but would end the line that carries the arguments to a server. */
    for (char *at = body; (at = memchr(at, '\n', len - (size_t)(at - body)));)
        *at = ' ';
    return true;
}

static bool refuse_version(HttpExchange *exchange) {
    SCOPED(Buf) requested = {0};
    SCOPED(Buf) line = {0};
    json_put_string(&requested, str(exchange->headers.version));
    rpc_put_unknown_version(&line, json_raw(exchange->rpc.id), buf_str(&requested));
    exchange_answer(exchange, HTTP_BADREQUEST, buf_str(&line));
    return false;
}

static bool choose_era(HttpExchange *exchange) {
    const Rpc *rpc = &exchange->rpc;
    const char *header = exchange->headers.version;
    const Json *version = json_get(json_get(rpc->params, "_meta"), MCP_META "protocolVersion");
    if (!version && rpc_is(rpc, "initialize"))
        return true;
    if (header && !is_legacy(header) && !streq(header, MCP_STATELESS) &&
        (!version || json_string_is(version, header)))
        return refuse_version(exchange);
    exchange->stateless =
        (header && !is_legacy(header)) || (version && !mcp_legacy_version(version));
    if (!exchange->stateless)
        return true;
    if (verb_of(exchange) != EVHTTP_REQ_POST)
        return refuse_verb(exchange);
    if (!rpc->method)
        return exchange_refuse(exchange, HTTP_BADREQUEST, RPC_INVALID_REQUEST,
                               "no request of Postern's awaits a response");
    if (rpc->id)
        return mirror_check(exchange);
    /* Clients that share a credential may use the same ids, so only a closed stream cancels. */
    exchange_answer(exchange, HTTP_ACCEPTED, (Str){0});
    return false;
}

static bool find_http_session(HttpExchange *exchange) {
    bool opens = !exchange->stateless && exchange->rpc.id && rpc_is(&exchange->rpc, "initialize");
    if (!exchange->stateless && !opens && !exchange->headers.session)
        return exchange_refuse(exchange, HTTP_BADREQUEST, RPC_INVALID_REQUEST,
                               "the header Mcp-Session-Id is missing; send initialize first");
    HttpSession *http_session = opens ? NULL : http_session_find(exchange);
    if (!http_session && !opens && !exchange->stateless)
        return exchange_refuse(exchange, HTTP_NOTFOUND, RPC_REFUSED,
                               "there is no such session; send initialize again");
    if (!http_session && !(http_session = http_session_new(exchange)))
        return exchange_refuse(exchange, HTTP_TOO_MANY, RPC_REFUSED,
                               "you have %zu sessions in use, which is the limit",
                               exchange->endpoint->listen.sessions);
    if (opens)
        exchange_add_header(exchange, "Mcp-Session-Id", http_session->key);
    http_session_join(http_session, exchange);
    return true;
}

static bool admit(HttpExchange *exchange) {
    enum evhttp_cmd_type verb = verb_of(exchange);
    if (!exchange->endpoint->acceptor)
        return exchange_refuse(exchange, HTTP_SERVUNAVAIL, RPC_REFUSED, "the listener was closed");
    if (!auth_identify(exchange) || !guard_rate(exchange, exchange->identity->owner.hex,
                                                exchange->endpoint->listen.requests_per_minute))
        return false;
    if (verb != EVHTTP_REQ_POST &&
        (!exchange->headers.session || (verb != EVHTTP_REQ_GET && verb != EVHTTP_REQ_DELETE)))
        return refuse_verb(exchange);
    return (verb != EVHTTP_REQ_POST || read_body(exchange)) && choose_era(exchange) &&
           find_http_session(exchange);
}

/* The newer stream wins: the caller may have lost the older one without our knowing. */
static void open_main_stream(HttpExchange *exchange) {
    HttpSession *http_session = exchange->http_session;
    if (!exchange->may_stream) {
        exchange_refuse(exchange, HTTP_NOT_ACCEPTABLE, RPC_REFUSED,
                        "Accept must list text/event-stream");
        return;
    }
    HttpExchange *legacy = http_session_find_channel(http_session, MAIN_CHANNEL);
    if (legacy)
        exchange_end(legacy, NULL);
    exchange->channel = MAIN_CHANNEL;
    exchange_begin_stream(exchange);
    exchange_expect(exchange);
    buf_put(exchange_output(exchange), buf_str(&http_session->backlog));
    buf_clear(&http_session->backlog);
}

/* Only the tool's definition says which arguments have headers. */
static bool check_arguments(HttpExchange *exchange, Run *run) {
    AUTO_FREE char *name = json_cstring(json_get(exchange->rpc.params, "name"));
    if (!name || builtin_named(name))
        return true;
    const RunTool *entry = map_get(&run->by_name, str(name));
    if (entry)
        return entry->exposure == EXPOSURE_HIDDEN || mirror_check_arguments(exchange, entry->tool);
    if (!exchange->wanted)
        run_want(run, name);
    exchange->wanted = true;
    if (run_settled(run, name))
        return true;
    exchange_wait(exchange);
    return false;
}

/* A cancelled request gets no response, so nothing else would end its exchange. */
static void end_cancelled(HttpSession *http_session, const Json *id) {
    TAILQ_EACH_SAFE (exchange, &http_session->exchanges, entry)
        if (id && exchange->rpc.method && exchange->rpc.id && json_equal(exchange->rpc.id, id))
            exchange_end(exchange, NULL);
}

static void deliver(HttpExchange *exchange) {
    AgentSession *session = exchange->http_session->session;
    const Rpc *rpc = &exchange->rpc;
    if (!rpc->method || !rpc->id) {
        methods_take(session, MAIN_CHANNEL, rpc);
        if (rpc_is(rpc, "notifications/cancelled"))
            end_cancelled(exchange->http_session, json_get(rpc->params, "requestId"));
        exchange_answer(exchange, HTTP_ACCEPTED, (Str){0});
    } else if (!session_takes_requests(session)) {
        exchange_wait(exchange);
    } else if (!exchange->stateless || !rpc_is(rpc, "tools/call") ||
               check_arguments(exchange, session->run)) {
        session->trace = (TraceContext){0};
        trace_context_read(&session->trace, str(evhttp_find_header(
                                                evhttp_request_get_input_headers(exchange->request),
                                                "traceparent")));
        exchange_expect(exchange);
        methods_take(session, exchange->channel, rpc);
    }
}

void request_advance(HttpExchange *exchange) {
    if (!exchange->http_session && !admit(exchange))
        return;
    HttpSession *http_session = exchange->http_session;
    if (http_session->ended)
        return; /* which answers its exchanges */
    if (verb_of(exchange) == EVHTTP_REQ_DELETE) {
        exchange_answer(exchange, HTTP_OK, (Str){0});
        http_session_end(http_session, "The agent ended its session");
    } else if (verb_of(exchange) == EVHTTP_REQ_GET) {
        open_main_stream(exchange);
    } else if (http_session->session) {
        deliver(exchange);
    } else {
        exchange_wait(exchange);
    }
}

void request_take(struct evhttp_request *request, void *endpoint UNUSED) {
    Connection *connection = connection_begin_answer(request);
    if (!connection) {
        evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
        return;
    }
    HttpExchange *exchange = exchange_new(connection, request);
    if (guard_headers(exchange) && guard_origin(exchange) && check_path(exchange))
        request_advance(exchange);
}
