/* The bounds that evhttp lacks: on connections, on slow senders and readers, and on memory. */
#include "broker/daemon/frontend/http/http.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <unistd.h>

#define KEEP_ALIVE_MS 120000
/* A request gets timeouts.request, and a millisecond more for each of these that has come. */
#define BYTES_PER_MS 256
/* In requests and unread answers, on all of a listener's connections. */
#define MAX_HELD_BYTES (256 * MIB)
#define MAX_INTRODUCTION_BYTES (128 * KIB)
#define UNREAD_S 30
#define LINGER_MS 1000
#define MAX_LINGERING 64

static Map connections; /* by evhttp's connection */
static size_t lingering;

#define KEY_OF(pointer) ((Str){(const char *)&(pointer), sizeof(void *)})

typedef struct Linger {
    int fd;
    uint64_t until_ms;
} Linger;

static void linger_on(evutil_socket_t fd, short what, void *context) {
    Linger *linger = context;
    char bytes[64 * KIB];
    ssize_t got = what & EV_READ ? read(fd, bytes, sizeof(bytes)) : 0;
    if ((got > 0 || (got < 0 && errno == EAGAIN)) && clock_ms() < linger->until_ms &&
        event_base_once(loop(), fd, EV_READ, linger_on, linger,
                        &(struct timeval){LINGER_MS / 1000}) == 0)
        return;
    close_fd(&linger->fd);
    free(linger);
    lingering--;
}

/* Closing on unread bytes sends a reset, and the caller would lose the refusal that it was sent. */
static void linger_start(int fd) {
    if (lingering == MAX_LINGERING || (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return;
    Linger *linger = NEW(Linger);
    *linger = (Linger){fd, clock_ms() + LINGER_MS};
    lingering++;
    linger_on(fd, EV_READ, linger);
}

void connection_drop(Connection *connection) {
    if (connection->state == CONNECTION_DROPPED)
        return;
    connection->state = CONNECTION_DROPPED;
    connection->endpoint->connection_count--;
    timer_start(connection->timer, 0);
}

static size_t held_by(const Connection *connection) {
    return connection->received + connection->unsent;
}

static void hold(Connection *connection, size_t *counter, size_t bytes) {
    Endpoint *endpoint = connection->endpoint;
    bool grows = bytes > *counter;
    endpoint->held_bytes += bytes - *counter;
    *counter = bytes;
    if (!grows || endpoint->held_bytes <= MAX_HELD_BYTES)
        return;
    TAILQ_EACH_SAFE (other, &endpoint->connections, entry)
        if (held_by(other) > held_by(connection))
            connection = other;
    connection_drop(connection);
}

static void begin_receiving(Connection *connection) {
    connection->state = CONNECTION_RECEIVING;
    connection->began_ms = clock_ms();
    timer_start(connection->timer, connection->endpoint->listen.request_ms);
}

static bool awaits_introduction(const Connection *connection) {
    return connection->endpoint->listen.tls && !connection->peer;
}

/* The connector's line: see broker/connector/listener/tls.c. evhttp takes nothing before a whole
 * line has come, and this runs first. Any local process can connect, so the line must hold the
 * secret. */
static void take_introduction(Connection *connection, struct evbuffer *input) {
    SCOPED(JsonDoc) doc = {0};
    size_t len;
    AUTO_FREE char *line = evbuffer_readln(input, &len, EVBUFFER_EOL_LF);
    if (!line && evbuffer_get_length(input) <= MAX_INTRODUCTION_BYTES)
        return;
    const Json *said = line ? json_parse(&doc, (Str){line, len}, IGNORE_ERROR) : NULL;
    const char *ours = connection->endpoint->secret;
    AUTO_FREE char *secret = json_cstring(json_get(said, "secret"));
    if (secret && strlen(secret) == strlen(ours) && !CRYPTO_memcmp(secret, ours, strlen(ours)) &&
        (connection->peer = json_cstring(json_get(said, "address"))))
        connection->certified = identity_from_certificate(said);
    else
        connection_drop(connection);
}

const char *connection_peer(const Connection *connection) {
    char *address = connection->peer;
    if (!address)
        evhttp_connection_get_peer(connection->http, &address, &(uint16_t){0});
    return address;
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context) {
    Connection *connection = context;
    if (!change->n_added)
        return;
    if (awaits_introduction(connection))
        take_introduction(connection, input);
    if (connection->state == CONNECTION_IDLE)
        begin_receiving(connection);
    /* evhttp reads on while it answers, without any limit. */
    if (connection->state == CONNECTION_ANSWERING && evbuffer_get_length(input) > MIB)
        connection_drop(connection);
    hold(connection, &connection->received, connection->received + change->n_added);
}

static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change UNUSED,
                      void *context) {
    Connection *connection = context;
    hold(connection, &connection->unsent, evbuffer_get_length(output));
}

static void connection_free(Connection *connection) {
    Endpoint *endpoint = connection->endpoint;
    if (connection->exchange)
        exchange_abandon(connection->exchange);
    connection_drop(connection);
    map_remove(&connections, KEY_OF(connection->http));
    TAILQ_REMOVE(&endpoint->connections, connection, entry);
    endpoint->held_bytes -= held_by(connection);
    evbuffer_remove_cb(bufferevent_get_input(connection->socket), on_input, connection);
    evbuffer_remove_cb(bufferevent_get_output(connection->socket), on_output, connection);
    bufferevent_decref(connection->socket);
    identity_unref(connection->certified);
    free(connection->peer);
    timer_free(connection->timer);
    free(connection);
}

static void on_closed(struct evhttp_connection *http UNUSED, void *context) {
    Connection *connection = context;
    if (connection->state == CONNECTION_RECEIVING && connection->received)
        linger_start(bufferevent_getfd(connection->socket));
    connection_free(connection);
}

/* evhttp 2.1 names a connection only with its first request, but makes it the argument of the
 * socket's callbacks at once. False if it gave the connection up. */
static bool adopt(Connection *connection) {
    void *http;
    bufferevent_getcb(connection->socket, NULL, NULL, NULL, &http);
    if (!(connection->http = http))
        return false;
    map_put(&connections, KEY_OF(connection->http), connection);
    evhttp_connection_set_closecb(connection->http, on_closed, connection);
    bufferevent_set_timeouts(connection->socket, NULL, &(struct timeval){UNREAD_S});
    return true;
}

static void on_timer(void *context) {
    Connection *connection = context;
    if (!connection->http && !adopt(connection)) {
        connection_free(connection);
        return;
    }
    uint64_t now = clock_ms(), due = connection->began_ms +
                                     connection->endpoint->listen.request_ms +
                                     connection->received / BYTES_PER_MS;
    if (connection->state == CONNECTION_RECEIVING && now < due) {
        timer_start(connection->timer, due - now);
        return;
    }
    connection_drop(connection);
    evhttp_connection_free(connection->http);
}

/* Those who only hold connections open must not keep others out. */
static void make_room(Endpoint *endpoint) {
    TAILQ_EACH_SAFE (connection, &endpoint->connections, entry) {
        if (endpoint->connection_count <= endpoint->listen.connections)
            return;
        if (connection->state != CONNECTION_ANSWERING)
            connection_drop(connection);
    }
}

struct bufferevent *connection_accept(struct event_base *base, void *context) {
    Endpoint *endpoint = context;
    Connection *connection = NEW(Connection);
    *connection = (Connection){
        .endpoint = endpoint,
        .socket = must(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE)),
        .state = CONNECTION_RECEIVING,
        .timer = timer_new(on_timer, connection),
        .began_ms = clock_ms(),
    };
    bufferevent_incref(connection->socket);
    bufferevent_set_max_single_write(connection->socket, MIB);
    must(evbuffer_add_cb(bufferevent_get_input(connection->socket), on_input, connection));
    must(evbuffer_add_cb(bufferevent_get_output(connection->socket), on_output, connection));
    timer_start(connection->timer, 0);
    TAILQ_INSERT_TAIL(&endpoint->connections, connection, entry);
    endpoint->connection_count++;
    make_room(endpoint);
    return connection->socket;
}

static void on_answered(struct evhttp_request *request UNUSED, void *context) {
    Connection *connection = context;
    Endpoint *endpoint = connection->endpoint;
    if (connection->state == CONNECTION_DROPPED)
        return;
    hold(connection, &connection->received,
         evbuffer_get_length(bufferevent_get_input(connection->socket)));
    TAILQ_REMOVE(&endpoint->connections, connection, entry);
    TAILQ_INSERT_TAIL(&endpoint->connections, connection, entry);
    connection->state = CONNECTION_IDLE;
    if (!endpoint->acceptor)
        connection_drop(connection);
    else if (connection->received)
        begin_receiving(connection);
    else
        timer_start(connection->timer, KEEP_ALIVE_MS);
}

Connection *connection_begin_answer(struct evhttp_request *request) {
    struct evhttp_connection *http = evhttp_request_get_connection(request);
    Connection *connection = map_get(&connections, KEY_OF(http));
    if (!connection || connection->state == CONNECTION_DROPPED || awaits_introduction(connection))
        return NULL;
    connection->state = CONNECTION_ANSWERING;
    timer_stop(connection->timer);
    evhttp_request_set_on_complete_cb(request, on_answered, connection);
    return connection;
}

/* As evhttp itself does, but only once an answer has begun. */
void connection_watch(Connection *connection) {
    bufferevent_data_cb wrote;
    bufferevent_event_cb failed;
    bufferevent_getcb(connection->socket, NULL, &wrote, &failed, NULL);
    bufferevent_setcb(connection->socket, NULL, wrote, failed, connection->http);
    bufferevent_enable(connection->socket, EV_READ);
}

void connections_close(Endpoint *endpoint) {
    TAILQ_EACH_SAFE (connection, &endpoint->connections, entry) {
        connection_drop(connection);
        on_timer(connection);
    }
}
