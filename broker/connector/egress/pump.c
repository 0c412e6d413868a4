#include "broker/connector/egress/pump.h"

#include "protocol/base/clock.h"

#include <errno.h>
#include <sys/socket.h>

#define READ_BYTES (64 * KIB)
#define ROUNDS_PER_TURN 16
#define LINGER_MS 2000

typedef struct Flow {
    Buf bytes;
    size_t ready; /* of those, to be written */
    bool ended, closed;
} Flow;

struct Pump {
    PumpAsk ask;
    Flow up, down;
    struct event *inside, *outside;
    Timer *linger;
};

size_t key_blank(Buf *bytes, const char *key) {
    const size_t length = strlen(key);
    if (!bytes->data)
        return 0;
    for (char *at = bytes->data;
         (at = memmem(at, bytes->len - (size_t)(at - bytes->data), key, length)); at += length)
        memset(at, '*', length);
    size_t held = MIN(length - 1, bytes->len);
    while (held && memcmp(bytes->data + bytes->len - held, key, held) != 0)
        held--;
    return bytes->len - held;
}

static void pump_free(void *context) {
    Pump *pump = context;
    event_free(pump->inside);
    if (pump->outside)
        event_free(pump->outside);
    timer_free(pump->linger);
    dial_free(pump->ask.outside);
    traffic_end(pump->ask.traffic);
    close_fd(&pump->ask.inside);
    buf_clear(&pump->up.bytes);
    buf_clear(&pump->down.bytes);
    pump->ask.ended();
    free(pump);
}

/* Each of these four returns whether it got anywhere. */
static bool read_up(Pump *pump) {
    Flow *up = &pump->up;
    if (up->ready || up->ended)
        return false;
    const ssize_t got = recv(pump->ask.inside, buf_reserve(&up->bytes, READ_BYTES), READ_BYTES, 0);
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got < 0)
        pump->down.closed = true;
    up->ended = got <= 0;
    if (up->ended || up->closed)
        return true;
    up->ready = MIN((size_t)got, pump->ask.more_up);
    pump->ask.more_up -= up->ready;
    buf_resize(&up->bytes, up->ready);
    if (up->ready == 0) { /* a second request, which must not reach the first one's host */
        shutdown(dial_socket(pump->ask.outside), SHUT_WR);
        up->closed = true;
    }
    return true;
}

static bool write_up(Pump *pump) {
    Flow *up = &pump->up;
    if (up->closed || (!up->ready && !up->ended))
        return false;
    const ssize_t put = up->ready ? dial_write(pump->ask.outside, buf_str(&up->bytes)) : 0;
    if (put < 0 && errno == EAGAIN)
        return false;
    pump->ask.traffic->ended.sent += (uint64_t)MAX(put, 0);
    up->closed = put < 0 || !up->ready;
    if (up->closed)
        shutdown(dial_socket(pump->ask.outside), SHUT_WR);
    buf_consume(&up->bytes, put < 0 ? up->ready : (size_t)put);
    up->ready = up->bytes.len;
    return true;
}

static bool read_down(Pump *pump) {
    Flow *down = &pump->down;
    if (down->ready || down->ended || down->closed)
        return false;
    const ssize_t got =
        dial_read(pump->ask.outside, buf_reserve(&down->bytes, READ_BYTES), READ_BYTES);
    if (got < 0 && errno == EAGAIN)
        return false;
    down->ended = got <= 0;
    pump->ask.traffic->ended.received += (uint64_t)MAX(got, 0);
    buf_resize(&down->bytes, down->bytes.len + (size_t)MAX(got, 0));
    down->ready =
        pump->ask.key && !down->ended ? key_blank(&down->bytes, pump->ask.key) : down->bytes.len;
    return true;
}

static bool write_down(Pump *pump) {
    Flow *down = &pump->down;
    if (down->closed || (!down->ready && !down->ended))
        return false;
    const ssize_t put = down->ready ? send(pump->ask.inside, down->bytes.data, down->ready, 0) : 0;
    if (put < 0 && errno == EAGAIN)
        return false;
    down->closed = put < 0 || !down->ready;
    if (down->closed)
        shutdown(pump->ask.inside, SHUT_WR);
    const size_t gone = put < 0 ? down->ready : (size_t)put;
    buf_consume(&down->bytes, gone);
    down->ready -= gone;
    return true;
}

static void turn(evutil_socket_t socket, short what, void *context);

static void watch(Pump *pump, struct event *event, bool reading, bool writing) {
    const short what = (reading ? EV_READ : 0) | (writing ? EV_WRITE : 0);
    event_del(event);
    event_assign(event, loop(), event_get_fd(event), what, turn, pump);
    if (what)
        event_add(event, NULL);
}

static void turn(evutil_socket_t socket UNUSED, short what UNUSED, void *context) {
    Pump *pump = context;
    const Flow *up = &pump->up, *down = &pump->down;
    bool moved = true;
    for (int round = 0; moved && round < ROUNDS_PER_TURN; round++) {
        moved = read_up(pump);
        moved |= write_up(pump);
        moved |= read_down(pump);
        moved |= write_down(pump);
    }
    if (down->closed && up->closed && up->ended) {
        pump_free(pump);
        return;
    }
    /* Closing on unread bytes would reset the connection, and lose the answer. */
    if (down->closed && up->closed && !timer_running(pump->linger))
        timer_start(pump->linger, LINGER_MS);
    /* TLS may hold bytes that no event will announce, so an unfinished turn asks for another. */
    watch(pump, pump->inside, !up->ready && !up->ended, moved || (down->ready && !down->closed));
    if (pump->outside)
        watch(pump, pump->outside, !down->ready && !down->ended && !down->closed, up->ready);
}

void pump_start(const PumpAsk *ask) {
    Pump *pump = NEW(Pump);
    pump->ask = *ask;
    pump->linger = timer_new(pump_free, pump);
    pump->inside = must(event_new(loop(), ask->inside, EV_WRITE, turn, pump));
    if (ask->outside)
        pump->outside = must(event_new(loop(), dial_socket(ask->outside), 0, turn, pump));
    pump->up.closed = pump->down.ended = !ask->outside;
    buf_put(&pump->up.bytes, ask->up);
    buf_put(&pump->down.bytes, ask->down);
    pump->up.ready = ask->up.len;
    pump->down.ready = ask->down.len;
    event_add(pump->inside, NULL);
}
