#include "supervisor/cli/callback.h"

#include "protocol/base/clock.h"
#include "protocol/base/uri.h"
#include "supervisor/cli/loopback.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_REQUEST_BYTES (32 * KIB)

/* 0 unless the URL is plain HTTP to a port of this machine. */
static uint16_t local_port(const char *url) {
    const Uri uri = uri_split(str(url));
    LIST_EACH (host, LIST("127.0.0.1:", "localhost:"))
        if (str_equal(uri.scheme, str("http")) && uri.authority.data &&
            starts_with(uri.authority.data, host))
            return (uint16_t)strtoul(uri.authority.data + strlen(host), NULL, 10);
    return 0;
}

/* If evhttp still has the connection, it sees the end of it and lets go too. */
static void hang_up(struct bufferevent **connection) {
    if (!*connection)
        return;
    shutdown(bufferevent_getfd(*connection), SHUT_RDWR);
    bufferevent_decref(steal(connection));
}

/* evhttp does not bound its connections. A browser opens some that it never uses, so the oldest
 * makes way. */
static struct bufferevent *on_connection(struct event_base *base, void *context) {
    Callback *callback = context;
    struct bufferevent **slot =
        &callback->connections[callback->accepted++ % CALLBACK_MAX_CONNECTIONS];
    hang_up(slot);
    *slot = must(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_incref(*slot);
    bufferevent_setwatermark(*slot, EV_READ, 0, 2 * MAX_REQUEST_BYTES);
    return *slot;
}

static void on_request(Visitor *visitor, void *context) {
    Callback *callback = context;
    vec_push(&callback->waiting, visitor);
}

/* A browser may leave before its answer. Unlike SIG_IGN, a handler is not passed on to programs. */
static void on_broken_pipe(int number UNUSED) {
}

static void serve(Callback *callback, int listener) {
    signal(SIGPIPE, on_broken_pipe);
    callback->http = must(evhttp_new(callback->base));
    evhttp_set_allowed_methods(callback->http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(callback->http, MAX_REQUEST_BYTES);
    evhttp_set_max_body_size(callback->http, 0);
    evhttp_set_bevcb(callback->http, on_connection, callback);
    evhttp_set_gencb(callback->http, on_request, callback);
    must(evhttp_accept_socket_with_handle(callback->http, listener));
}

/* Not epoll, which refuses a stdin that is a file or /dev/null. */
static struct event_base *new_base(void) {
    struct event_config *config = must(event_config_new());
    event_config_require_features(config, EV_FEATURE_FDS);
    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = must(event_base_new_with_config(config));
    event_config_free(config);
    return base;
}

bool callback_open(Callback *callback, const char *url, Error *error) {
    uint16_t port = local_port(url);
    *callback = (Callback){.url = url[0] ? xstrdup(url) : NULL, .base = new_base()};
    if (url[0] && !port)
        return true;
    int listener = loopback_listen(&port);
    if (listener < 0)
        return error_errno(error, "cannot listen for the browser on port %u", port);
    serve(callback, listener);
    if (!callback->url)
        callback->url = xprintf("http://127.0.0.1:%u/callback", port);
    return true;
}

void callback_clear(Callback *callback) {
    if (callback->http)
        evhttp_free(callback->http);
    for (size_t i = 0; i < CALLBACK_MAX_CONNECTIONS; i++)
        hang_up(&callback->connections[i]);
    event_base_free(callback->base);
    vec_clear(&callback->waiting);
    free(callback->url);
}

void callback_answer(Visitor *visitor, bool ok, const char *text) {
    if (!visitor)
        return;
    struct event_base *base = evhttp_connection_get_base(evhttp_request_get_connection(visitor));
    struct evkeyvalq *headers = evhttp_request_get_output_headers(visitor);
    evhttp_add_header(headers, "Content-Type", "text/plain; charset=utf-8");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "Connection", "close");
    evbuffer_add(evhttp_request_get_output_buffer(visitor), text, strlen(text));
    evhttp_send_reply(visitor, ok ? HTTP_OK : HTTP_BADREQUEST, NULL, NULL);
    /* One turn sends so short an answer, and waits for nobody. */
    event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

/* Byte by byte, so that the next line is still there to wake the loop. */
static char *read_typed(int *typed, Buf *line) {
    char byte;
    bool ended = read(*typed, &byte, 1) != 1;
    if (ended)
        *typed = -1;
    else if (byte > ' ' && line->len < MAX_REQUEST_BYTES)
        buf_putc(line, byte);
    return (ended || byte == '\n') && line->len ? buf_take(line) : NULL;
}

static void on_ready(int fd UNUSED, short what, void *readable) {
    *(bool *)readable = what & EV_READ;
}

typedef struct event Watch;
DEFINE_AUTO(Watch, event_free)

static Watch *watch(Callback *callback, int fd, uint64_t max_ms, bool *readable) {
    Watch *event = must(event_new(callback->base, fd, fd < 0 ? 0 : EV_READ, on_ready, readable));
    event_add(event,
              &(struct timeval){(time_t)(max_ms / 1000), (suseconds_t)(max_ms % 1000 * 1000)});
    return event;
}

char *callback_wait(Callback *callback, int *typed, int watched, uint64_t until_ms,
                    Visitor **visitor, Error *error) {
    SCOPED(Buf) line = {0};
    *visitor = NULL;
    for (uint64_t now; (now = clock_ms()) < until_ms;) {
        if (callback->waiting.count) {
            *visitor = callback->waiting.data[0];
            vec_remove(&callback->waiting, 0);
            return xstrdup(evhttp_request_get_uri(*visitor));
        }
        bool stopped = false, has_typed = false;
        AUTO(Watch) *stop UNUSED = watch(callback, watched, until_ms - now, &stopped);
        AUTO(Watch) *typing UNUSED = watch(callback, *typed, until_ms - now, &has_typed);
        if (event_base_loop(callback->base, EVLOOP_ONCE) < 0 || stopped) {
            error_set(error, "Postern was stopped");
            return NULL;
        }
        char *address = has_typed ? read_typed(typed, &line) : NULL;
        if (address)
            return address;
    }
    error_set(error, "nobody logged in in time");
    return NULL;
}
