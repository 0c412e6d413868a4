#include "broker/daemon/frontend/http/http.h"

#define SESSION_ID_DIGITS 32
#define MAX_BACKLOG_BYTES (64 * KIB)

static VEC(HttpSession *) asking;

static HttpSession *stop_asking(uint64_t id) {
    for (size_t i = 0; i < asking.count; i++) {
        HttpSession *http_session = asking.data[i];
        if (http_session->asked == id) {
            vec_remove(&asking, i);
            http_session->asked = 0;
            return http_session;
        }
    }
    return NULL;
}

static void http_session_free(HttpSession *http_session) {
    TAILQ_EACH_SAFE (exchange, &http_session->exchanges, entry)
        exchange_end(exchange, http_session->ended);
    stop_asking(http_session->asked);
    TAILQ_REMOVE(&http_session->endpoint->http_sessions, http_session, entry);
    timer_free(http_session->timer);
    buf_clear(&http_session->backlog);
    identity_unref(http_session->identity);
    free(http_session->ended);
    free(http_session);
}

void http_session_end(HttpSession *http_session, const char *reason) {
    if (!http_session->ended) {
        http_session->ended = xstrdup(reason);
        map_remove(&http_session->endpoint->http_sessions_by_key, str(http_session->key));
    }
    if (http_session->session)
        session_finish(http_session->session, reason);
    else
        timer_start(http_session->timer, 0);
}

static bool is_in_use(const HttpSession *http_session) {
    return !TAILQ_EMPTY(&http_session->exchanges) ||
           (http_session->session && http_session->session->call_count);
}

static void on_timer(void *context) {
    HttpSession *http_session = context;
    uint64_t max_ms = http_session->endpoint->listen.idle_ms;
    uint64_t idle_ms = is_in_use(http_session) ? 0 : clock_ms() - http_session->used_ms;
    if (http_session->ended && !http_session->session)
        http_session_free(http_session);
    else if (idle_ms < max_ms)
        timer_start(http_session->timer, max_ms - idle_ms);
    else
        http_session_end(http_session, "The run was idle");
}

HttpSession *http_session_find(const HttpExchange *exchange) {
    const char *owner = exchange->identity->owner.hex;
    HttpSession *http_session =
        map_get(&exchange->endpoint->http_sessions_by_key,
                str(exchange->stateless ? owner : exchange->headers.session));
    return http_session && http_session->stateless == exchange->stateless &&
                   streq(http_session->identity->owner.hex, owner)
               ? http_session
               : NULL;
}

/* Clients seldom end their sessions. Nobody loses one to another's, though. */
static bool make_room(Endpoint *endpoint, const Digest *owner) {
    HttpSession *http_session, *oldest = NULL;
    size_t count = 0;
    TAILQ_FOREACH (http_session, &endpoint->http_sessions, entry) {
        if (http_session->ended || http_session->stateless ||
            !streq(http_session->identity->owner.hex, owner->hex))
            continue;
        count++;
        if (!is_in_use(http_session) && (!oldest || http_session->used_ms < oldest->used_ms))
            oldest = http_session;
    }
    if (count >= endpoint->listen.sessions && oldest)
        http_session_end(oldest, "A newer session took its place");
    return count < endpoint->listen.sessions || oldest;
}

HttpSession *http_session_new(const HttpExchange *exchange) {
    static uint64_t last_id;
    Endpoint *endpoint = exchange->endpoint;
    CallerIdentity *identity = exchange->identity;
    if (!exchange->stateless && !make_room(endpoint, &identity->owner))
        return NULL;
    HttpSession *http_session = NEW(HttpSession);
    *http_session = (HttpSession){.endpoint = endpoint,
                                  .identity = identity_ref(identity),
                                  .stateless = exchange->stateless,
                                  .asked = ++last_id,
                                  .timer = timer_new(on_timer, http_session)};
    if (http_session->stateless)
        memcpy(http_session->key, http_session->identity->owner.hex, sizeof(http_session->key));
    else
        random_hex(http_session->key, SESSION_ID_DIGITS + 1);
    TAILQ_INIT(&http_session->exchanges);
    TAILQ_INSERT_TAIL(&endpoint->http_sessions, http_session, entry);
    map_put(&endpoint->http_sessions_by_key, str(http_session->key), http_session);
    vec_push(&asking, http_session);
    timer_start(http_session->timer, endpoint->listen.idle_ms);
    link_send(broker.supervisor, session_ask, .id = http_session->asked, .listener = endpoint->id,
              CALLER_FIELDS(&identity->caller));
    return http_session;
}

void http_session_join(HttpSession *http_session, HttpExchange *exchange) {
    exchange->http_session = http_session;
    TAILQ_INSERT_TAIL(&http_session->exchanges, exchange, entry);
}

void http_session_leave(HttpExchange *exchange) {
    HttpSession *http_session = steal(&exchange->http_session);
    if (!http_session)
        return;
    TAILQ_REMOVE(&http_session->exchanges, exchange, entry);
    http_session->used_ms = clock_ms();
}

HttpExchange *http_session_find_channel(const HttpSession *http_session, ReplyChannel channel) {
    HttpExchange *exchange;
    TAILQ_FOREACH (exchange, &http_session->exchanges, entry)
        if (exchange->channel == channel)
            break;
    return exchange;
}

static Buf *channel_output(void *context, ReplyChannel channel) {
    HttpSession *http_session = context;
    HttpExchange *exchange = http_session_find_channel(http_session, channel);
    if (exchange)
        return exchange_output(exchange);
    return channel == MAIN_CHANNEL && !http_session->stateless &&
                   http_session->backlog.len < MAX_BACKLOG_BYTES
               ? &http_session->backlog
               : NULL;
}

static size_t unsent_bytes(const void *context) {
    const HttpSession *http_session = context;
    const HttpExchange *exchange;
    size_t bytes = 0;
    TAILQ_FOREACH (exchange, &http_session->exchanges, entry)
        bytes += exchange->connection->unsent;
    return bytes;
}

static void on_session_closed(void *context, const char *problem) {
    HttpSession *http_session = context;
    http_session->session = NULL;
    http_session_end(http_session, problem ? problem : "The session has ended");
}

void http_sessions_take_admission(const Message_session_admitted *admitted, Bindings *bindings) {
    HttpSession *http_session = stop_asking(admitted->id);
    /* A run is recorded with the request that began it, so it needs one. */
    if (http_session && TAILQ_EMPTY(&http_session->exchanges))
        http_session_end(http_session, "The caller has gone");
    if (!http_session || http_session->ended) {
        bindings_clear(bindings);
        link_send(broker.supervisor, session_closed, .session = admitted->session);
        return;
    }
    redactor_add_fingerprints(broker.redactor, admitted->secrets);
    Message_session_open opening = {.session = admitted->session,
                                    .verb = SESSION_VERB_HTTP,
                                    .run = admitted->run,
                                    .scope = admitted->run};
    http_session->session = session_open_channels(
        &opening, bindings, &http_session->identity->caller,
        (ReplyChannels){channel_output, unsent_bytes, on_session_closed, http_session});
    auth_record_run(TAILQ_FIRST(&http_session->exchanges), admitted->run);
}

void http_sessions_take_refusal(const Message_session_refused *refused) {
    HttpSession *http_session = stop_asking(refused->id);
    if (http_session)
        http_session_end(http_session, refused->problem);
}
