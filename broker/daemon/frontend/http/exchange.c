/* One answer. A quick one is plain JSON; anything else becomes an event stream. */
#include "broker/daemon/frontend/http/http.h"

#include <event2/buffer.h>

/* Watching for the caller's leaving costs system calls, which a quick call is spared. */
#define WATCH_AFTER_MS 20
#define STREAM_AFTER_MS 500

static Exchanges waiting = TAILQ_HEAD_INITIALIZER(waiting);

static void stop_waiting(HttpExchange *exchange) {
    if (exchange->waiting)
        TAILQ_REMOVE(&waiting, exchange, waiting_entry);
    exchange->waiting = false;
}

/* Returns the request, which evhttp may free as soon as its answer ends. */
static struct evhttp_request *exchange_free(HttpExchange *exchange) {
    struct evhttp_request *request = exchange->request;
    exchange->connection->exchange = NULL;
    stop_waiting(exchange);
    http_session_leave(exchange);
    identity_unref(exchange->identity);
    timer_free(exchange->flush);
    timer_free(exchange->beat);
    json_doc_clear(&exchange->doc);
    buf_clear(&exchange->out);
    free(exchange);
    return request;
}

void exchange_add_header(HttpExchange *exchange, const char *name, const char *value) {
    evhttp_add_header(evhttp_request_get_output_headers(exchange->request), name, value);
}

static void add_bytes(const HttpExchange *exchange, Str bytes) {
    if (evbuffer_add(evhttp_request_get_output_buffer(exchange->request), bytes.data, bytes.len) <
        0)
        abort();
}

static void add_event(const HttpExchange *exchange, Str json) {
    add_bytes(exchange, str("event: message\ndata: "));
    add_bytes(exchange, json);
    add_bytes(exchange, str("\n\n"));
}

static void send_chunk(const HttpExchange *exchange) {
    evhttp_send_reply_chunk(exchange->request, evhttp_request_get_output_buffer(exchange->request));
}

void exchange_answer(HttpExchange *exchange, int status, Str json) {
    if (exchange->streaming) {
        if (json.len)
            add_event(exchange, json);
        send_chunk(exchange);
        evhttp_send_reply_end(exchange_free(exchange));
        return;
    }
    if (json.len) {
        exchange_add_header(exchange, "Content-Type", "application/json");
        if (evhttp_request_get_command(exchange->request) != EVHTTP_REQ_HEAD)
            add_bytes(exchange, json);
    }
    evhttp_send_reply(exchange_free(exchange), status,
                      status == HTTP_TOO_MANY ? "Too Many Requests" : NULL, NULL);
}

bool exchange_refuse(HttpExchange *exchange, int status, int code, const char *format, ...) {
    SCOPED(Buf) words = {0};
    SCOPED(Buf) line = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&words, format, args);
    va_end(args);
    rpc_put_error(&line, json_raw(exchange->rpc.method ? exchange->rpc.id : NULL), code,
                  buf_text(&words), (Str){0});
    exchange_answer(exchange, status, (Str){line.data, line.len - 1});
    return false;
}

void exchange_begin_stream(HttpExchange *exchange) {
    if (exchange->streaming)
        return;
    exchange->streaming = true;
    /* To an HTTP/1.0 caller that asks for this, evhttp would announce an empty body. */
    struct evkeyvalq *asked = evhttp_request_get_input_headers(exchange->request);
    if (strcasecmp(evhttp_find_header(asked, "Connection") ?: "", "keep-alive") == 0)
        evhttp_remove_header(asked, "Connection");
    exchange_add_header(exchange, "Content-Type", "text/event-stream");
    exchange_add_header(exchange, "Cache-Control", "no-store");
    exchange_add_header(exchange, "X-Accel-Buffering", "no");
    evhttp_send_reply_start(exchange->request, HTTP_OK, NULL);
}

static bool skip(Str *rest, Str prefix) {
    if (!str_equal((Str){rest->data, MIN(rest->len, prefix.len)}, prefix))
        return false;
    *rest = (Str){rest->data + prefix.len, rest->len - prefix.len};
    return true;
}

/* The legacy era has no statuses for errors, and there a 404 would mean a lost session. */
static int error_status(const HttpExchange *exchange, Str line) {
    SCOPED(JsonDoc) doc = {0};
    const Json *root = exchange->stateless ? json_parse(&doc, line, IGNORE_ERROR) : NULL;
    double code = json_double(json_get(json_get(root, "error"), "code"), 0);
    if (code == RPC_METHOD_NOT_FOUND)
        return HTTP_NOTFOUND;
    return code <= RPC_HEADER_MISMATCH && code >= RPC_UNSUPPORTED_VERSION ? HTTP_BADREQUEST
                                                                          : HTTP_OK;
}

/* 0 unless the line is the response. All lines begin as broker/mcp/rpc.c writes them, so a large
 * result need not be read again. */
static int response_status(const HttpExchange *exchange, Str line) {
    Str rest = line;
    if (!exchange->rpc.id || !skip(&rest, str("{\"jsonrpc\":\"2.0\",\"id\":")) ||
        !skip(&rest, json_raw(exchange->rpc.id)))
        return 0;
    if (skip(&rest, str(",\"result\":")))
        return HTTP_OK;
    return skip(&rest, str(",\"error\":")) ? error_status(exchange, line) : 0;
}

/* True if that ended the exchange. */
static bool send_lines(HttpExchange *exchange) {
    SCOPED(Buf) lines = exchange->out;
    exchange->out = (Buf){0};
    for (char *at = lines.data, *end; at && (end = strchr(at, '\n')); at = end + 1) {
        Str line = {at, (size_t)(end - at)};
        int status = response_status(exchange, line);
        if (status) {
            exchange_answer(exchange, status, line);
            return true;
        }
        if (exchange->may_stream) {
            exchange_begin_stream(exchange);
            add_event(exchange, line);
        }
    }
    if (exchange->streaming)
        send_chunk(exchange);
    return false;
}

static void on_flush(void *exchange) {
    send_lines(exchange);
}

static void on_beat(void *context) {
    HttpExchange *exchange = context;
    uint64_t heartbeat_ms = exchange->endpoint->listen.heartbeat_ms;
    if (exchange->beats++ == 0) {
        connection_watch(exchange->connection);
        /* One that still waits may yet be refused, which takes a status of its own. */
        timer_start(exchange->beat,
                    exchange->waiting ? heartbeat_ms : MIN(heartbeat_ms, STREAM_AFTER_MS));
        return;
    }
    /* A call may finish, but nobody listens on with a credential that has expired. */
    if (exchange->http_session && identity_expired(exchange->identity) &&
        (exchange->channel == MAIN_CHANNEL || rpc_is(&exchange->rpc, "subscriptions/listen")))
        connection_drop(exchange->connection);
    if (exchange->may_stream && exchange->http_session) {
        exchange_begin_stream(exchange);
        add_bytes(exchange, str(": heartbeat\n\n"));
        send_chunk(exchange);
    }
    timer_start(exchange->beat, heartbeat_ms);
}

HttpExchange *exchange_new(Connection *connection, struct evhttp_request *request) {
    static ReplyChannel last_channel = MAIN_CHANNEL;
    HttpExchange *exchange = NEW(HttpExchange);
    exchange->endpoint = connection->endpoint;
    exchange->connection = connection;
    exchange->request = request;
    exchange->channel = ++last_channel;
    exchange->flush = timer_new(on_flush, exchange);
    exchange->beat = timer_new(on_beat, exchange);
    connection->exchange = exchange;
    return exchange;
}

void exchange_expect(HttpExchange *exchange) {
    stop_waiting(exchange);
    exchange->beats = 0;
    timer_start(exchange->beat, WATCH_AFTER_MS);
}

void exchange_wait(HttpExchange *exchange) {
    if (exchange->waiting)
        return;
    exchange_expect(exchange);
    exchange->waiting = true;
    TAILQ_INSERT_TAIL(&waiting, exchange, waiting_entry);
}

/* An exchange's turn may end others, so the list is turned round rather than walked. */
void exchanges_poll(void) {
    size_t turns = 0;
    TAILQ_EACH_SAFE (exchange, &waiting, waiting_entry)
        turns++;
    for (HttpExchange *exchange; turns-- > 0 && (exchange = TAILQ_FIRST(&waiting));) {
        TAILQ_REMOVE(&waiting, exchange, waiting_entry);
        TAILQ_INSERT_TAIL(&waiting, exchange, waiting_entry);
        request_advance(exchange);
    }
}

Buf *exchange_output(HttpExchange *exchange) {
    if (exchange->out.len == 0)
        timer_start(exchange->flush, 0);
    return &exchange->out;
}

void exchange_end(HttpExchange *exchange, const char *problem) {
    if (send_lines(exchange))
        return;
    if (problem && (exchange->rpc.method || !exchange->streaming)) {
        exchange_refuse(exchange, HTTP_SERVUNAVAIL, RPC_REFUSED, "%s", problem);
        return;
    }
    if (exchange->may_stream)
        exchange_begin_stream(exchange);
    exchange_answer(exchange, HTTP_ACCEPTED, (Str){0});
}

void exchange_abandon(HttpExchange *exchange) {
    /* In the legacy era a lost connection is no cancellation. */
    AgentSession *session =
        exchange->http_session && exchange->stateless ? exchange->http_session->session : NULL;
    ReplyChannel channel = exchange->channel;
    struct evhttp_request *request = exchange_free(exchange);
    /* evhttp leaves an unanswered request to us, if it was the one to see the caller go. */
    if (!evhttp_request_get_connection(request))
        evhttp_request_free(request);
    if (session)
        methods_close_channel(session, channel);
}
