#include "broker/connector/remote/exchange.h"

#include "broker/connector/oauth/oauth.h"
#include "protocol/base/map.h"

#define MAX_EXCHANGES 900
#define MAX_RESUMPTIONS 3
#define LINGER_MS 1000
#define LATE_REPLY_WAIT_MS 30000
#define NOTICE_TIMEOUT_MS 30000
#define USUAL_RETRY_MS 500
#define MIN_RETRY_MS 10
#define MAX_RETRY_MS 60000
#define STEADY_MS 10000

static TAILQ_HEAD(, RemoteExchange) exchanges = TAILQ_HEAD_INITIALIZER(exchanges);
static size_t connected;
static Map by_id;
static Timer *waker;

static bool is_get(const RemoteExchange *exchange) {
    return exchange->resuming || !exchange->body.len;
}

static bool is_standing(const RemoteExchange *exchange) {
    return exchange->request_kind == REQUEST_KIND_NOTIFICATIONS ||
           exchange->request_kind == REQUEST_KIND_SUBSCRIPTIONS;
}

static void exchange_free(RemoteExchange *exchange) {
    TAILQ_REMOVE(&exchanges, exchange, entry);
    connected -= exchange->http != NULL;
    http_cancel(exchange->http);
    timer_free(exchange->timer);
    events_clear(&exchange->events);
    strings_clear(&exchange->mirrored);
    buf_clear(&exchange->body);
    free(exchange->id);
    free(exchange);
}

/* It is freed from the loop, so that whoever is handling it may go on. */
static void retire(RemoteExchange *exchange, uint64_t after_ms) {
    if (exchange->id && !exchange->finished)
        map_remove(&by_id, str(exchange->id));
    exchange->finished = true;
    exchange->waiting = false;
    timer_start(exchange->timer, after_ms);
}

void exchange_finish(RemoteExchange *exchange) {
    retire(exchange, exchange->http ? LINGER_MS : 0);
}

void exchange_fail(RemoteExchange *exchange, FailureKind kind, bool sent, const char *problem,
                   uint64_t retry_after) {
    if (exchange->finished)
        return;
    retire(exchange, 0);
    if (exchange->id && !exchange->own && !exchange->cancelled)
        relay_failure(str(exchange->id), kind, sent, problem, retry_after);
    session_take_end(exchange, kind, problem, retry_after);
}

bool exchange_cancel(RemoteExchange *exchange) {
    bool tell = !exchange->mirrored.count && (!exchange->waiting || exchange->resuming);
    exchange->cancelled = true;
    if (tell && !exchange->waiting)
        timer_start(exchange->timer, exchange->http ? LATE_REPLY_WAIT_MS : 0);
    else
        retire(exchange, 0);
    return tell;
}

static void wait_for_turn(RemoteExchange *exchange) {
    exchange->waiting = true;
    exchanges_wake();
}

static void on_timer(void *context) {
    RemoteExchange *exchange = context;
    if (!exchange->finished && !exchange->cancelled) {
        wait_for_turn(exchange);
        return;
    }
    retire(exchange, 0);
    exchange_free(exchange);
}

static void reconnect(RemoteExchange *exchange, uint64_t retry_after) {
    uint64_t asked = exchange->events.retry_ms, ms = asked ? asked : USUAL_RETRY_MS;
    ms = MIN(MAX(ms, MIN_RETRY_MS) << MIN(exchange->setbacks, 12), MAX(asked, MAX_RETRY_MS));
    exchange->setbacks++;
    timer_start(exchange->timer, MAX(ms, 1000 * MIN(retry_after, 3600)));
}

static void on_stream(void *context, const HttpAnswer *part) {
    RemoteExchange *exchange = context;
    Events *events = &exchange->events;
    if (!exchange->streamed) {
        session_take_head(exchange, part);
        if (exchange->request_kind == REQUEST_KIND_SUBSCRIPTIONS && exchange->setbacks)
            relay_suspect_changes();
        exchange->streamed_ms = clock_ms();
    }
    exchange->streamed = true;
    for (Str rest = part->body; events_next(events, &rest, relay_max_bytes());) {
        const char *type = buf_text(&events->type);
        if ((events->id.len || events->data.len) &&
            exchange->request_kind != REQUEST_KIND_SUBSCRIPTIONS)
            exchange->setbacks = 0;
        if (streq(type, "endpoint") && exchange->request_kind == REQUEST_KIND_OLD_STREAM)
            session_take_endpoint(buf_text(&events->data));
        else if ((!type[0] || streq(type, "message")) && events->data.len)
            relay_take(exchange, &events->data, events->oversize);
    }
}

static bool is_passing(const HttpAnswer *answer) {
    return !answer->status || answer->status == 429 || answer->status >= 500;
}

/* A reply that JSON-RPC has words for may come with any of HTTP's lesser errors. */
static bool holds_reply(const RemoteExchange *exchange, const HttpAnswer *answer) {
    SCOPED(JsonDoc) doc = {0};
    if (answer->status / 100 == 2)
        return answer->body.len > 0;
    if (answer->status != 400 && answer->status != 404)
        return false;
    const Json *root = json_parse(&doc, answer->body, IGNORE_ERROR);
    return json_get(root, "error") && str_equal(json_raw(json_get(root, "id")), str(exchange->id));
}

/* A server may refuse a version and name that very one, if it was upgraded that moment. */
static bool deserves_second_try(RemoteExchange *exchange, const HttpAnswer *answer) {
    SCOPED(JsonDoc) doc = {0};
    if (exchange->request_kind != REQUEST_KIND_DISCOVER || answer->status != 400 ||
        exchange->had_second_try)
        return false;
    const Json *error = json_get(json_parse(&doc, answer->body, IGNORE_ERROR), "error");
    JSON_EACH (version, json_get(json_get(error, "data"), "supported"))
        exchange->had_second_try |= json_string_is(version, MCP_STATELESS);
    return exchange->had_second_try;
}

static FailureKind kind_of(const HttpAnswer *answer) {
    if (answer->connect_timed_out)
        return FAILURE_SLOW;
    if (answer->too_long)
        return FAILURE_BROKEN;
    /* With these two a gateway says that it does not know either. */
    if (!answer->status || answer->status == 502 || answer->status == 504)
        return answer->retry_after ? FAILURE_BROKEN : FAILURE_LOST;
    if (answer->status == 401)
        return FAILURE_LOGIN;
    return answer->status / 100 == 4 ? FAILURE_REFUSED : FAILURE_BROKEN;
}

static void take_trouble(RemoteExchange *exchange, const HttpAnswer *answer) {
    Error why;
    bool cut_off = exchange->streamed || answer->status / 100 == 2;
    if (answer->status / 100 == 2)
        error_set(&why, "%s", exchange->streamed ? "its stream ended" : "it sent no reply");
    else
        answer_describe(answer, &why);
    if (answer->too_long)
        error_prefix(&why, "its reply is over limits.messageBytes");
    bool resumable = exchange->id && !exchange->mirrored.count && exchange->events.id.len &&
                     exchange->setbacks < MAX_RESUMPTIONS && !exchange->cancelled;

    if ((exchange->streamed || is_passing(answer)) && (resumable || is_standing(exchange))) {
        /* Every subscription is acknowledged, so only its lasting shows that it works. */
        if (is_standing(exchange) && exchange->streamed &&
            clock_ms() - exchange->streamed_ms >= STEADY_MS)
            exchange->setbacks = 0;
        exchange->resuming = resumable;
        reconnect(exchange, answer->retry_after);
    } else if (exchange->resuming || cut_off) {
        exchange_fail(exchange, FAILURE_LOST, true, why.text, answer->retry_after);
    } else {
        exchange_fail(exchange, kind_of(answer), answer->sent, why.text, answer->retry_after);
    }
}

/* The server turned it away unread, so it can go again once there is a better token. */
static void take_challenge(RemoteExchange *exchange, const HttpAnswer *answer) {
    Error why;
    if (token_renew(answer, exchange->token, exchange->challenges, &why)) {
        exchange->challenges++;
        wait_for_turn(exchange);
    } else if (is_standing(exchange)) {
        reconnect(exchange, 0);
    } else {
        exchange_fail(exchange, exchange->resuming ? FAILURE_LOST : FAILURE_LOGIN, true, why.text,
                      0);
    }
}

static void on_done(void *context, const HttpAnswer *answer) {
    RemoteExchange *exchange = context;
    bool accepted = answer->status / 100 == 2;
    exchange->http = NULL;
    connected--;
    if (exchange->finished || (exchange->cancelled && !accepted)) {
        retire(exchange, 0);
    } else if (token_is_challenged(answer)) {
        take_challenge(exchange, answer);
    } else if (session_takes_refusal(exchange, answer) || deserves_second_try(exchange, answer)) {
        wait_for_turn(exchange);
    } else if (accepted && !is_get(exchange) && (!exchange->id || session_is_old_transport())) {
        if (!exchange->id) {
            retire(exchange, 0);
            session_take_end(exchange, FAILURE_LOST, NULL, 0);
        }
    } else if (exchange->id && holds_reply(exchange, answer)) {
        SCOPED(Buf) body = {0};
        buf_put(&body, answer->body);
        session_take_head(exchange, answer);
        relay_take(exchange, &body, false);
        exchange_fail(exchange, FAILURE_BROKEN, true, "its answer is no JSON-RPC reply to this", 0);
    } else {
        take_trouble(exchange, answer);
    }
}

static void exchange_send(RemoteExchange *exchange) {
    SCOPED(Strings) headers = {0};
    Error error;
    bool get = is_get(exchange);
    strings_add_all(&headers, get ? LIST(ACCEPT_EVENTS) : LIST(ACCEPT_BOTH, CONTENT_JSON));
    strings_add_all(&headers, strings_list(&server.headers));
    strings_add_all(&headers, strings_list(&exchange->mirrored));
    if (get && exchange->events.id.len)
        strings_add_owned(&headers, xprintf("Last-Event-ID: %s", buf_text(&exchange->events.id)));
    exchange->token = token_add_header(&headers);
    const char *url = session_address(exchange, &headers);
    if (exchange->streamed)
        exchange->challenges = 0;
    exchange->waiting = exchange->streamed = false;
    events_restart(&exchange->events);
    HttpAsk ask = {.method = get ? "GET" : "POST",
                   .url = url,
                   .headers = strings_list(&headers),
                   .body = buf_str(&exchange->body),
                   .timeout_ms = get || exchange->id ? 0 : NOTICE_TIMEOUT_MS,
                   .max_answer_bytes = relay_max_bytes(),
                   .done = on_done,
                   .stream = on_stream,
                   .context = exchange,
                   .once = !get && exchange->request_kind != REQUEST_KIND_LIST_TOOLS,
                   .follow = true};
    bool full = exchange->id && connected >= MAX_EXCHANGES;
    if (full)
        error_set(&error, "%d requests to it are open already", MAX_EXCHANGES);
    else
        exchange->http = http_send(server.client, &ask, &error);
    if (exchange->http)
        connected++;
    else
        exchange_fail(exchange, full || exchange->resuming ? FAILURE_LOST : FAILURE_REFUSED,
                      exchange->resuming, error.text, 0);
}

static void send_waiting(void *context UNUSED) {
    RemoteExchange *exchange;
    TAILQ_FOREACH (exchange, &exchanges, entry) {
        if (!exchange->waiting || !token_is_ready() || !session_admits(exchange))
            continue;
        /* The broker first holds a call against the tools of the new session. */
        if (exchange->had_new_session && exchange->request_kind == REQUEST_KIND_CALL)
            exchange_fail(exchange, FAILURE_RENEWED, false, "its session had ended", 0);
        else
            exchange_send(exchange);
    }
}

void exchanges_wake(void) {
    if (!waker)
        waker = timer_new(send_waiting, NULL);
    timer_start(waker, 0);
}

void exchanges_fail_waiting(FailureKind kind, const char *problem, uint64_t retry_after) {
    RemoteExchange *exchange;
    TAILQ_FOREACH (exchange, &exchanges, entry) {
        if (!exchange->waiting)
            continue;
        exchange->waiting = false;
        if (is_standing(exchange))
            reconnect(exchange, retry_after);
        else
            exchange_fail(exchange, exchange->resuming ? FAILURE_LOST : kind,
                          exchange->resuming || exchange->challenges, problem, retry_after);
    }
}

RemoteExchange *remote_exchange_new(RequestKind request_kind, const Rpc *rpc, Str line) {
    RemoteExchange *exchange = NEW(RemoteExchange);
    exchange->request_kind = request_kind;
    exchange->timer = timer_new(on_timer, exchange);
    buf_put(&exchange->body, line);
    if (rpc && rpc->method && rpc->id) {
        exchange->id = str_dup(json_raw(rpc->id));
        map_put(&by_id, str(exchange->id), exchange);
    }
    TAILQ_INSERT_TAIL(&exchanges, exchange, entry);
    wait_for_turn(exchange);
    return exchange;
}

RemoteExchange *exchange_find(Str id) {
    RemoteExchange *exact = id.len ? map_get(&by_id, id) : NULL;
    if (exact || !rpc_id_number(id))
        return exact;
    SCOPED(Buf) respelt = {0};
    buf_put_number(&respelt, rpc_id_number(id));
    return map_get(&by_id, buf_str(&respelt));
}
