#include "broker/connector/oauth/oauth.h"
#include "broker/connector/remote/exchange.h"
#include "protocol/base/map.h"

#define MAX_STANDING 4096
#define NOTIFICATIONS_WAIT_MS 2000
#define CLOSE_WAIT_MS 1000
#define CLOSE_CHECK_MS 10
/* A new session that is refused this soon, before any call, shows that another would be too. */
#define PROBATION_MS 2000

typedef enum State {
    STATE_OPEN, /* or not begun: the broker has its own handshake in hand */
    STATE_CONFIRMING,
    STATE_ENDED,
    STATE_RENEWING,
} State;

static struct {
    State state;
    char *id;
    const char *version;
    uint64_t number; /* of sessions so far */
    uint64_t on_probation_until_ms;
    bool announce_renewal;
    char *initialize;
    Map standing; /* lines that set a log level or subscribe, by what they are about */
    RemoteExchange *notifications;
    Timer *notifications_wait;

    bool fell_back;
    RemoteExchange *old_stream;
    char *endpoint;
    Error first_refusal;

    Timer *closing;
    bool deleting;
} session;

bool session_is_old_transport(void) {
    return session.fell_back || server_setting("transport");
}

void session_note_request(const Rpc *rpc, Str line) {
    Str subject = json_raw(json_get(rpc->params, "uri"));
    if (rpc_is(rpc, "initialize")) {
        free(session.initialize);
        session.initialize = str_dup(line);
    } else if (rpc_is(rpc, "logging/setLevel")) {
        free(map_put(&session.standing, str("level"), str_dup(line)));
    } else if (rpc_is(rpc, "resources/subscribe") && session.standing.count < MAX_STANDING) {
        free(map_put(&session.standing, subject, str_dup(line)));
    } else if (rpc_is(rpc, "resources/unsubscribe")) {
        free(map_remove(&session.standing, subject));
    }
}

/* Sends one of the broker's earlier lines again, under an id that the broker never uses. */
static void repeat(RequestKind request_kind, const char *line) {
    static uint64_t last_id;
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) again = {0};
    Rpc rpc;
    RpcFault fault;
    const Json *earlier = json_parse(&doc, str(line), &fault.why);
    buf_putc(&again, '{');
    if (json_get(earlier, "id"))
        buf_printf(&again, "\"id\":\"postern-%llu\"", (unsigned long long)++last_id);
    json_add_members(&again, earlier, LIST("id"));
    buf_putc(&again, '}');
    if (rpc_parse(&rpc, &doc, again.data, again.len, &fault))
        remote_exchange_new(request_kind, &rpc, buf_str(&again))->own = true;
}

static void repeat_standing(Str subject UNUSED, void *line, void *context UNUSED) {
    repeat(REQUEST_KIND_OTHER, line);
}

bool session_admits(const RemoteExchange *exchange) {
    if (session_is_old_transport() && !session.endpoint) {
        if (!session.old_stream)
            session.old_stream = remote_exchange_new(REQUEST_KIND_OLD_STREAM, NULL, (Str){0});
        return exchange == session.old_stream;
    }
    if (session.state == STATE_ENDED) {
        session.state = STATE_RENEWING;
        repeat(REQUEST_KIND_INITIALIZE, session.initialize);
    }
    /* A server may ask its questions on its own stream, and drops them if that is not open yet. */
    if (exchange->request_kind == REQUEST_KIND_CALL && session.notifications &&
        timer_running(session.notifications_wait))
        return false;
    /* Requests on other connections could overtake the end of the handshake. */
    if (exchange->request_kind == REQUEST_KIND_INITIALIZED)
        session.state = STATE_CONFIRMING;
    return session.state == STATE_OPEN || exchange->request_kind == REQUEST_KIND_INITIALIZE ||
           exchange->request_kind == REQUEST_KIND_INITIALIZED;
}

static void add_headers(Strings *headers) {
    if (session.id)
        strings_add_owned(headers, xprintf("Mcp-Session-Id: %s", session.id));
    if (session.version)
        strings_add_owned(headers, xprintf("MCP-Protocol-Version: %s", session.version));
}

const char *session_address(RemoteExchange *exchange, Strings *headers) {
    bool in_session =
        !exchange->mirrored.count && exchange->request_kind != REQUEST_KIND_INITIALIZE;
    exchange->session = in_session && session.id ? session.number : 0;
    if (in_session)
        add_headers(headers);
    return session.endpoint ? session.endpoint : server.url;
}

static void stop_awaiting_notifications(void *context UNUSED) {
    timer_stop(session.notifications_wait);
    exchanges_wake();
}

void session_take_head(const RemoteExchange *exchange, const HttpAnswer *answer) {
    if (exchange == session.notifications)
        stop_awaiting_notifications(NULL);
    if (exchange->request_kind != REQUEST_KIND_INITIALIZE || exchange->resuming)
        return;
    free(session.id);
    session.id = answer->session[0] ? xstrdup(answer->session) : NULL;
    session.number++;
}

void session_take_reply(const RemoteExchange *exchange, const Rpc *reply) {
    if (exchange->request_kind != REQUEST_KIND_INITIALIZE) {
        if (!exchange->own && exchange->request_kind != REQUEST_KIND_LIST_TOOLS)
            session.on_probation_until_ms = 0;
        return;
    }
    const char *version = mcp_legacy_version(json_get(reply->result, "protocolVersion"));
    if (exchange->own && version != session.version)
        server_exit("its session ended, and it does not begin another like it");
    session.version = version;
    if (exchange->own)
        repeat(REQUEST_KIND_INITIALIZED,
               "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}");
}

void session_take_endpoint(const char *endpoint) {
    AUTO_FREE char *url = url_resolve(server.url, endpoint);
    if (!url_same_origin(url, server.url))
        server_exit("it wants messages sent to another origin, which is not done");
    if (!session.endpoint)
        session.endpoint = steal(&url);
    exchanges_wake();
}

/* Many servers say 400 where the specification has 404. */
static bool means_no_session(const HttpAnswer *answer) {
    AUTO_FREE char *words = answer->status == 400 ? str_dup(str_head(answer->body, KIB)) : NULL;
    return answer->status == 404 ||
           (words && (strcasestr(words, "session") || strcasestr(words, "not initialized")));
}

/* An HTTP+SSE server may word its refusal as JSON-RPC too, but it has not read the request. */
static bool knows_streamable_http(const RemoteExchange *exchange, const HttpAnswer *answer) {
    SCOPED(JsonDoc) doc = {0};
    const Json *root = json_parse(&doc, answer->body, IGNORE_ERROR);
    double code = json_double(json_get(json_get(root, "error"), "code"), 0);
    return str_equal(json_raw(json_get(root, "id")), str(exchange->id)) ||
           (code <= RPC_HEADER_MISMATCH && code >= RPC_UNSUPPORTED_VERSION);
}

bool session_takes_refusal(RemoteExchange *exchange, const HttpAnswer *answer) {
    long status = answer->status;
    if (session.endpoint && status == 404)
        server_exit("its session has ended");
    if (exchange->request_kind == REQUEST_KIND_INITIALIZE && !exchange->own &&
        !exchange->resuming && !session_is_old_transport() &&
        (status == 400 || status == 404 || status == 405) &&
        !knows_streamable_http(exchange, answer)) {
        answer_describe(answer, &session.first_refusal);
        return session.fell_back = true;
    }
    /* Subscribers would wait in vain. A 404 for a stream that never opened only says "no GET". */
    bool cuts_notifications =
        exchange == session.notifications && exchange->streamed_ms && session.standing.count;
    if (!exchange->session || !(exchange->id || cuts_notifications) || !means_no_session(answer))
        return false;
    bool hopeless = false;
    if (exchange->session == session.number && session.state == STATE_OPEN) {
        hopeless = clock_ms() < session.on_probation_until_ms;
        session.announce_renewal = !hopeless;
        session.state = STATE_ENDED;
    }
    /* One that is being resumed was taken by the old session, and may have run. */
    if (hopeless || exchange->resuming || exchange->had_new_session)
        return false;
    return exchange->had_new_session = true;
}

static void take_confirmation(const RemoteExchange *exchange) {
    session.state = STATE_OPEN;
    if (exchange->own) {
        session.on_probation_until_ms = clock_ms() + PROBATION_MS;
        map_each(&session.standing, repeat_standing, NULL);
        if (session.announce_renewal)
            relay_suspect_changes();
    }
    if (session.notifications)
        exchange_finish(session.notifications);
    if (!session_is_old_transport())
        session.notifications = remote_exchange_new(REQUEST_KIND_NOTIFICATIONS, NULL, (Str){0});
    if (!session.notifications_wait)
        session.notifications_wait = timer_new(stop_awaiting_notifications, NULL);
    timer_start(session.notifications_wait, NOTIFICATIONS_WAIT_MS);
    exchanges_wake();
}

void session_take_end(const RemoteExchange *exchange, FailureKind kind, const char *problem,
                      uint64_t retry_after) {
    if (exchange == session.old_stream) {
        server_exit(session.fell_back && !session.endpoint ? session.first_refusal.text : problem);
    } else if (exchange == session.notifications) {
        session.notifications = NULL;
        stop_awaiting_notifications(NULL);
    } else if (exchange->request_kind == REQUEST_KIND_INITIALIZED) {
        take_confirmation(exchange); /* if it failed, the next request finds out more */
    } else if (exchange->request_kind == REQUEST_KIND_INITIALIZE && exchange->own) {
        session.state = STATE_ENDED;
        exchanges_fail_waiting(kind, problem, retry_after);
    }
}

static void on_deleted(void *context UNUSED, const HttpAnswer *answer UNUSED) {
    session.deleting = false;
}

/* A refresh that is under way is seen through, or its token would be lost. */
static void check_closed(void *context UNUSED) {
    if (!session.deleting && !token_is_renewing())
        server_exit("");
    timer_start(session.closing, CLOSE_CHECK_MS);
}

void remote_session_close(void) {
    SCOPED(Strings) headers = {0};
    if (session.closing)
        return;
    session.closing = timer_new(check_closed, NULL);
    strings_add_all(&headers, strings_list(&server.headers));
    token_add_header(&headers);
    add_headers(&headers);
    HttpAsk ask = {.method = "DELETE",
                   .url = server.url,
                   .headers = strings_list(&headers),
                   .timeout_ms = CLOSE_WAIT_MS,
                   .max_answer_bytes = KIB,
                   .done = on_deleted,
                   .follow = true};
    session.deleting = session.id && http_send(server.client, &ask, IGNORE_ERROR);
    timer_start(session.closing, 0);
}
