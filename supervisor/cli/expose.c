/* `postern expose`. The supervisor hands out one connection into the sandbox for each that comes in
 * here, and this process copies between the two. Nothing in the sandbox gets a way out. */
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/jobs.h"
#include "supervisor/cli/loopback.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/signals.h"
#include "supervisor/cli/verbs.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define COPY_BYTES (64 * KIB)
#define MAX_TUNNELS 256

typedef struct Exposed {
    const Options *options;
    char *workspace;
    const char *run; /* "" for the commands that name none */
    uint16_t port;   /* inside */
    size_t tunnels;
} Exposed;

typedef struct ExposedTunnel ExposedTunnel;

/* One direction. It reads only once its last read has been written. */
typedef struct TunnelFlow {
    ExposedTunnel *tunnel;
    int from, to;
    struct event *readable, *writable;
    Buf bytes;
    bool ended;
} TunnelFlow;

struct ExposedTunnel {
    Exposed *exposed;
    TunnelFlow flows[2];
};

static void tunnel_free(ExposedTunnel *tunnel) {
    for (TunnelFlow *flow = tunnel->flows; flow < tunnel->flows + 2; flow++) {
        event_free(flow->readable);
        event_free(flow->writable);
        buf_clear(&flow->bytes);
    }
    close(tunnel->flows[0].from);
    close(tunnel->flows[0].to);
    tunnel->exposed->tunnels--;
    free(tunnel);
}

static void on_flow_ready(evutil_socket_t fd UNUSED, short what, void *context) {
    TunnelFlow *flow = context;
    ExposedTunnel *tunnel = flow->tunnel;
    ssize_t count = what & EV_READ
                        ? read(flow->from, buf_reserve(&flow->bytes, COPY_BYTES), COPY_BYTES)
                        : send(flow->to, flow->bytes.data, flow->bytes.len, MSG_NOSIGNAL);
    flow->ended = count == 0;
    if (flow->ended)
        shutdown(flow->to, SHUT_WR);
    if ((count < 0 && errno != EAGAIN && errno != EINTR) ||
        (tunnel->flows[0].ended && tunnel->flows[1].ended)) {
        tunnel_free(tunnel);
        return;
    }
    if (what & EV_READ)
        buf_resize(&flow->bytes, (size_t)MAX(count, 0));
    else
        buf_consume(&flow->bytes, (size_t)MAX(count, 0));
    if (!flow->ended)
        event_add(flow->bytes.len ? flow->writable : flow->readable, NULL);
}

/* Owns both sockets. */
static void tunnel_start(Exposed *exposed, int outside, int inside) {
    ExposedTunnel *tunnel = NEW(ExposedTunnel);
    *tunnel = (ExposedTunnel){exposed, {{tunnel, outside, inside}, {tunnel, inside, outside}}};
    exposed->tunnels++;
    for (TunnelFlow *flow = tunnel->flows; flow < tunnel->flows + 2; flow++) {
        flow->readable = must(event_new(loop(), flow->from, EV_READ, on_flow_ready, flow));
        flow->writable = must(event_new(loop(), flow->to, EV_WRITE, on_flow_ready, flow));
        event_add(flow->readable, NULL);
    }
}

static int connect_inside(const Exposed *exposed, Error *error) {
    bool absent;
    AUTO(Link) *link = connect_running(exposed->options, &absent, error);
    if (!link)
        return -1;
    link_send(link, port_connect, .workspace = exposed->workspace, .run = exposed->run,
              .port = exposed->port);
    Message *answer = answer_expect(link, MESSAGE_port_connected, error);
    return answer ? steal_fd(&answer->port_connected.socket) : -1;
}

static void on_connection(evutil_socket_t listener, short what UNUSED, void *context) {
    Exposed *exposed = context;
    Error error;
    AUTO_CLOSE int outside = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (outside < 0)
        return;
    error_set(&error, "%d connections are open already", MAX_TUNNELS);
    int inside = exposed->tunnels < MAX_TUNNELS ? connect_inside(exposed, &error) : -1;
    if (inside < 0)
        log_line("a connection was turned away: %s", error.text);
    else
        tunnel_start(exposed, steal_fd(&outside), inside);
}

static void on_end(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED) {
    event_base_loopbreak(loop());
}

/* A run's id is enough, from any folder. Where several workspaces have it, the current one wins. */
static bool find_sandbox(Exposed *exposed, const char *member, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Options *options = exposed->options;
    AUTO_FREE char *here = options_workspace(options, IGNORE_ERROR);
    const Json *items = jobs_gather(options, member, &doc, error), *found = NULL;
    JSON_EACH (item, items) {
        bool is_here = here && json_string_is(json_get(item, "workspace"), here);
        if (options->run ? is_here || !found
                         : is_here && json_is_false(json_get(item, "own_sandbox")))
            found = item;
    }
    if (!found)
        return items && error_set(error, "nothing runs there; `postern jobs` shows the runs to "
                                         "choose from with --run");
    exposed->workspace = json_cstring(json_get(found, "workspace"));
    exposed->run = json_is_false(json_get(found, "own_sandbox")) ? "" : options->run;
    return true;
}

/* Returns a link that the supervisor closes when it stops. Freeing it closes the port in the log.
 */
static Link *announce(Exposed *exposed, uint16_t outside_port, Error *error) {
    bool absent;
    if (!find_sandbox(exposed, "jobs", error) && !find_sandbox(exposed, "runs", error))
        return NULL;
    AUTO(Link) *link = connect_running(exposed->options, &absent, error);
    link_send(link, port_expose, .workspace = exposed->workspace, .run = exposed->run,
              .port = exposed->port, .outside_port = outside_port);
    return link && answer_expect(link, MESSAGE_done, error) ? steal(&link) : NULL;
}

static uint16_t port_of(const Options *options, const char *text, unsigned long min) {
    char *end;
    unsigned long port = strtoul(text, &end, 10);
    if (*end || end == text || port < min || port > UINT16_MAX)
        usage_error(options, "a port is a number from %lu to 65535", min);
    return (uint16_t)port;
}

int expose_main(const Options *options) {
    Error error;
    Exposed exposed = {options, .port = port_of(options, options->words[0], 1)};
    uint16_t port = options->port ? port_of(options, options->port, 0) : exposed.port;
    AUTO_CLOSE int listener = loopback_listen(&port);
    if (listener < 0) {
        error_errno(&error, "cannot listen on 127.0.0.1:%u (--port chooses another)", port);
        return fail(&error);
    }
    AUTO(Link) *link = announce(&exposed, port, &error);
    AUTO_FREE char *workspace = exposed.workspace;
    if (!link)
        return fail(&error);
    AUTO_CLOSE int signals = signals_hold();
    struct event *incoming =
        must(event_new(loop(), listener, EV_READ | EV_PERSIST, on_connection, &exposed));
    event_add(incoming, NULL);
    event_base_once(loop(), signals, EV_READ, on_end, NULL, NULL);
    event_base_once(loop(), link_fd(link), EV_READ, on_end, NULL, NULL);
    say("http://127.0.0.1:%u/ leads to port %u of the sandbox in %s, until Ctrl-C.", port,
        exposed.port, workspace);
    fflush(stdout);
    event_base_dispatch(loop());
    event_free(incoming);
    return EXIT_SUCCESS;
}
