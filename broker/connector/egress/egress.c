#include "broker/connector/egress/egress.h"

#include "broker/connector/egress/offer.h"
#include "broker/connector/egress/stand_ins.h"
#include "broker/connector/egress/tally.h"
#include "broker/connector/egress/verdict.h"
#include "protocol/base/clock.h"
#include "protocol/config/egress.h"
#include "protocol/redact/redact.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_CONNECTIONS 256
#define MAX_QUERY_BYTES 512
#define EXIT_WAIT_MS 2000

typedef struct ProxyListener {
    struct event *event;
    const CredentialRoute *route;
    Host host;
    bool by_stand_in; /* the address that a connection reached says where it is going */
} ProxyListener;

EgressProxy egress;
static VEC(ProxyListener *) listeners;
static size_t connections;
static StandIns stand_ins;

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

static bool may_lead_somewhere(const Host *host) {
    Host web = *host;
    web.port = 443;
    return verdict_entry(strings_list(&egress.hosts), &web) ||
           offer_entry(strings_list(&egress.registries), &web);
}

static void on_query(evutil_socket_t socket, short what UNUSED, void *context UNUSED) {
    char query[MAX_QUERY_BYTES];
    SCOPED(Buf) answer = {0};
    Address from;
    socklen_t size = sizeof(from);
    const ssize_t got = recvfrom(socket, query, sizeof(query), 0, &from.any, &size);
    if (got > 0 &&
        stand_ins_answer(&stand_ins, (Str){query, (size_t)got}, may_lead_somewhere, &answer))
        sendto(socket, answer.data, answer.len, 0, &from.any, size);
}

Host egress_reached_at(int inside) {
    Address own = {0};
    getsockname(inside, &own.any, &(socklen_t){sizeof(own)});
    return own.any.sa_family ? host_of_address(&own.any) : (Host){0};
}

/* One that was meant for the sandbox's own loopback is reset, as if nothing listened. */
static void follow_stand_in(int inside) {
    const Host reached = egress_reached_at(inside);
    Host host;
    if (stand_ins_find(&stand_ins, &reached, &host)) {
        proxy_conn_start(inside, NULL, &host);
        return;
    }
    setsockopt(inside, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(inside);
    egress_connection_ended();
}

static void on_knock(evutil_socket_t listener, short what UNUSED, void *context) {
    const ProxyListener *egress_listener = context;
    const int inside = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (inside < 0 ? errno == EMFILE : ++connections >= MAX_CONNECTIONS)
        set_egress_listeners(false);
    if (inside < 0)
        return;
    setsockopt(inside, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (egress_listener->by_stand_in)
        follow_stand_in(inside);
    else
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
        if (starts_with(*setting, EGRESS_CAP))
            strings_add(&egress.caps, *setting + strlen(EGRESS_CAP));
    }
    egress.client = connector_client_new(
        message->env,
        &(HttpPeer){.ca = list_value(strings_list(&egress.settings), "ca"),
                    .ca_files = list_value(strings_list(&egress.settings), "caFiles")});
}

static bool aim_egress_listener(ProxyListener *egress_listener,
                                const Message_egress_listener *message) {
    egress_listener->by_stand_in = streq(message->target, "*");
    if (egress_listener->by_stand_in || streq(message->target, "?"))
        return egress.asks_for_hosts;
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
    egress_listener->event =
        must(event_new(loop(), steal_fd(&message->listener), EV_READ | EV_PERSIST,
                       streq(message->target, "?") ? on_query : on_knock, egress_listener));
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
