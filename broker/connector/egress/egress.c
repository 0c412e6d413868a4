#include "broker/connector/egress/egress.h"

#include "broker/connector/egress/tally.h"
#include "protocol/base/clock.h"
#include "protocol/config/egress.h"
#include "protocol/redact/redact.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_CONNECTIONS 256
#define EXIT_WAIT_MS 2000

typedef struct ProxyListener {
    struct event *event;
    const CredentialRoute *route;
    Host host;
} ProxyListener;

EgressProxy egress;
static VEC(ProxyListener *) listeners;
static size_t connections;

/* While they are shut, new connections wait in the kernel's queue. */
static void set_egress_listeners(bool open) {
    VEC_EACH (egress_listener, &listeners) {
        if (open)
            event_add((*egress_listener)->event, NULL);
        else
            event_del((*egress_listener)->event);
    }
}

void egress_connection_ended(void) {
    connections--;
    if (listeners.count && !event_pending(listeners.data[0]->event, EV_READ, NULL))
        set_egress_listeners(true);
}

static void on_knock(evutil_socket_t listener, short what UNUSED, void *context) {
    const ProxyListener *egress_listener = context;
    const int inside = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (inside < 0 ? errno == EMFILE : ++connections >= MAX_CONNECTIONS)
        set_egress_listeners(false);
    if (inside < 0)
        return;
    setsockopt(inside, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    proxy_conn_start(inside, egress_listener->route,
                     egress_listener->host.port ? &egress_listener->host : NULL);
}

static void add_route(const char *setting) {
    const char *space = strchr(setting, ' '), *key = strrchr(setting, ' ') + 1;
    CredentialRoute route = {.header = space + 1,
                             .key = strlen(key) >= REDACT_MIN_SECRET ? key : NULL};
    if (!url_split(&route.url, (Str){setting, (size_t)(space - setting)}))
        connector_on_closed(NULL, "a route's URL is not valid");
    vec_push(&egress.routes, route);
}

void egress_open(Link *supervisor, const Message_egress_open *message) {
    egress.supervisor = supervisor;
    egress.place = xstrdup(message->place);
    egress.token = xprintf("/%s", message->token);
    strings_add_all(&egress.hosts, message->hosts);
    strings_add_all(&egress.settings, message->settings);
    strings_add_all(&egress.env, message->env);
    egress.asks_for_hosts = message->asks_for_hosts;
    VEC_EACH (setting, &egress.settings) {
        if (starts_with(*setting, "route="))
            add_route(*setting + strlen("route="));
        if (starts_with(*setting, EGRESS_OFFER))
            strings_add(&egress.registries, *setting + strlen(EGRESS_OFFER));
    }
    egress.client = connector_client_new(
        message->env,
        &(HttpPeer){.ca = list_value(strings_list(&egress.settings), "ca"),
                    .ca_files = list_value(strings_list(&egress.settings), "caFiles")});
}

static bool aim_egress_listener(ProxyListener *egress_listener,
                                const Message_egress_listener *message) {
    if (message->target[0] != '#')
        return !message->target[0] || host_parse(&egress_listener->host, str(message->target));
    const size_t index = strtoul(message->target + 1, NULL, 10);
    struct sockaddr_storage address = {0};
    if (index >= egress.routes.count || getsockname(message->listener, (struct sockaddr *)&address,
                                                    &(socklen_t){sizeof(address)}) < 0)
        return false;
    CredentialRoute *route = &egress.routes.data[index];
    route->port = host_of_address((const struct sockaddr *)&address).port;
    route->shared = message->shared;
    egress_listener->route = route;
    return true;
}

bool egress_add_listener(Message_egress_listener *message) {
    AUTO_FREE ProxyListener *egress_listener = NEW(ProxyListener);
    if (!egress.supervisor || !aim_egress_listener(egress_listener, message))
        return false;
    egress_listener->event = must(event_new(loop(), steal_fd(&message->listener),
                                            EV_READ | EV_PERSIST, on_knock, egress_listener));
    event_add(egress_listener->event, NULL);
    vec_push(&listeners, steal(&egress_listener));
    return true;
}

void egress_close(void) {
    proxy_conns_abandon();
    traffic_end_all();
    tally_flush(egress.supervisor);
    if (egress.supervisor && !link_drain(egress.supervisor, EXIT_WAIT_MS, IGNORE_ERROR))
        _exit(EXIT_FAILURE); /* so that the supervisor records a gap */
    connector_on_closed(NULL, NULL);
}
