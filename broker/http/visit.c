#include "broker/http/http.h"

#define SESSION_ID_DIGITS 32
#define MAX_BACKLOG_BYTES (64 * KIB)

static VEC(Visit *) asking;

static Visit *stop_asking(uint64_t id) {
    for (size_t i = 0; i < asking.count; i++) {
        Visit *visit = asking.data[i];
        if (visit->asked == id) {
            vec_remove(&asking, i);
            visit->asked = 0;
            return visit;
        }
    }
    return NULL;
}

static void visit_free(Visit *visit) {
    TAILQ_EACH_SAFE (exchange, &visit->exchanges, entry)
        exchange_end(exchange, visit->ended);
    stop_asking(visit->asked);
    TAILQ_REMOVE(&visit->endpoint->visits, visit, entry);
    timer_free(visit->timer);
    buf_clear(&visit->backlog);
    identity_unref(visit->identity);
    free(visit->ended);
    free(visit);
}

void visit_end(Visit *visit, const char *reason) {
    if (!visit->ended) {
        visit->ended = xstrdup(reason);
        map_remove(&visit->endpoint->visits_by_key, str(visit->key));
    }
    if (visit->session)
        session_end(visit->session, reason);
    else
        timer_start(visit->timer, 0);
}

static bool is_in_use(const Visit *visit) {
    return !TAILQ_EMPTY(&visit->exchanges) || (visit->session && visit->session->call_count);
}

static void on_timer(void *context) {
    Visit *visit = context;
    uint64_t max_ms = visit->endpoint->listen.idle_ms;
    uint64_t idle_ms = is_in_use(visit) ? 0 : clock_ms() - visit->used_ms;
    if (visit->ended && !visit->session)
        visit_free(visit);
    else if (idle_ms < max_ms)
        timer_start(visit->timer, max_ms - idle_ms);
    else
        visit_end(visit, "The run was idle");
}

Visit *visit_find(const Exchange *exchange) {
    const char *owner = exchange->identity->owner.hex;
    Visit *visit = map_get(&exchange->endpoint->visits_by_key,
                           str(exchange->modern ? owner : exchange->headers.session));
    return visit && visit->modern == exchange->modern && streq(visit->identity->owner.hex, owner)
               ? visit
               : NULL;
}

/* Clients seldom end their sessions. Nobody loses one to another's, though. */
static bool make_room(Endpoint *endpoint, const Digest *owner) {
    Visit *visit, *oldest = NULL;
    size_t count = 0;
    TAILQ_FOREACH (visit, &endpoint->visits, entry) {
        if (visit->ended || visit->modern || !streq(visit->identity->owner.hex, owner->hex))
            continue;
        count++;
        if (!is_in_use(visit) && (!oldest || visit->used_ms < oldest->used_ms))
            oldest = visit;
    }
    if (count >= endpoint->listen.sessions && oldest)
        visit_end(oldest, "A newer session took its place");
    return count < endpoint->listen.sessions || oldest;
}

Visit *visit_new(const Exchange *exchange) {
    static uint64_t last_id;
    Endpoint *endpoint = exchange->endpoint;
    Identity *identity = exchange->identity;
    if (!exchange->modern && !make_room(endpoint, &identity->owner))
        return NULL;
    Visit *visit = NEW(Visit);
    *visit = (Visit){.endpoint = endpoint,
                     .identity = identity_ref(identity),
                     .modern = exchange->modern,
                     .asked = ++last_id,
                     .timer = timer_new(on_timer, visit)};
    if (visit->modern)
        memcpy(visit->key, visit->identity->owner.hex, sizeof(visit->key));
    else
        random_hex(visit->key, SESSION_ID_DIGITS + 1);
    TAILQ_INIT(&visit->exchanges);
    TAILQ_INSERT_TAIL(&endpoint->visits, visit, entry);
    map_put(&endpoint->visits_by_key, str(visit->key), visit);
    vec_push(&asking, visit);
    timer_start(visit->timer, endpoint->listen.idle_ms);
    link_send(broker.supervisor, session_ask, .id = visit->asked, .listener = endpoint->id,
              CALLER_FIELDS(&identity->caller));
    return visit;
}

void visit_join(Visit *visit, Exchange *exchange) {
    exchange->visit = visit;
    TAILQ_INSERT_TAIL(&visit->exchanges, exchange, entry);
}

void visit_leave(Exchange *exchange) {
    Visit *visit = steal(&exchange->visit);
    if (!visit)
        return;
    TAILQ_REMOVE(&visit->exchanges, exchange, entry);
    visit->used_ms = clock_ms();
}

Exchange *visit_find_lane(const Visit *visit, Lane lane) {
    Exchange *exchange;
    TAILQ_FOREACH (exchange, &visit->exchanges, entry)
        if (exchange->lane == lane)
            break;
    return exchange;
}

static Buf *lane_output(void *context, Lane lane) {
    Visit *visit = context;
    Exchange *exchange = visit_find_lane(visit, lane);
    if (exchange)
        return exchange_output(exchange);
    return lane == LANE_MAIN && !visit->modern && visit->backlog.len < MAX_BACKLOG_BYTES
               ? &visit->backlog
               : NULL;
}

static size_t unsent_bytes(const void *context) {
    const Visit *visit = context;
    const Exchange *exchange;
    size_t bytes = 0;
    TAILQ_FOREACH (exchange, &visit->exchanges, entry)
        bytes += exchange->connection->unsent;
    return bytes;
}

static void on_session_closed(void *context, const char *problem) {
    Visit *visit = context;
    visit->session = NULL;
    visit_end(visit, problem ? problem : "The session has ended");
}

void visits_take_grant(const Message_session_granted *granted, Bindings *bindings) {
    Visit *visit = stop_asking(granted->id);
    /* A run is recorded with the request that began it, so it needs one. */
    if (visit && TAILQ_EMPTY(&visit->exchanges))
        visit_end(visit, "The caller has gone");
    if (!visit || visit->ended) {
        bindings_clear(bindings);
        link_send(broker.supervisor, session_closed, .session = granted->session);
        return;
    }
    redactor_add_prints(broker.redactor, granted->secrets);
    Message_session_open opening = {.session = granted->session,
                                    .verb = SESSION_VERB_HTTP,
                                    .run = granted->run,
                                    .scope = granted->run};
    visit->session =
        session_open_lanes(&opening, bindings, &visit->identity->caller,
                           (Lanes){lane_output, unsent_bytes, on_session_closed, visit});
    auth_record_run(TAILQ_FIRST(&visit->exchanges), granted->run);
}

void visits_take_refusal(const Message_session_refused *refused) {
    Visit *visit = stop_asking(refused->id);
    if (visit)
        visit_end(visit, refused->problem);
}
