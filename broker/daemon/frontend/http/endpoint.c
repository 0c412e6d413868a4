#include "broker/daemon/frontend/http/http.h"

#include "protocol/base/log.h"

#include <event2/listener.h>

#define ACCEPT_AGAIN_MS 100
/* A closed listener's last answers get this long to leave. */
#define CLOSING_MS 500

static TAILQ_HEAD(, Endpoint) endpoints = TAILQ_HEAD_INITIALIZER(endpoints);

static void accept_again(void *context) {
    Endpoint *endpoint = context;
    evconnlistener_enable(endpoint->acceptor);
}

/* With no descriptor left, the socket would stay readable and the loop would spin. */
static void on_accept_failed(struct evconnlistener *acceptor, void *http UNUSED) {
    evconnlistener_disable(acceptor);
    TAILQ_EACH_SAFE (endpoint, &endpoints, entry)
        if (endpoint->acceptor == acceptor)
            timer_start(endpoint->accept_again, ACCEPT_AGAIN_MS);
}

static void on_closed(void *context) {
    Endpoint *endpoint = context;
    if (!TAILQ_EMPTY(&endpoint->http_sessions)) {
        timer_start(endpoint->closing, CLOSING_MS);
        return;
    }
    connections_close(endpoint);
    evhttp_free(endpoint->http);
    timer_free(endpoint->accept_again);
    timer_free(endpoint->closing);
    map_clear(&endpoint->http_sessions_by_key);
    map_free_values(&endpoint->allowances);
    strings_clear(&endpoint->hosts);
    auth_clear(&endpoint->issuer);
    listen_clear(&endpoint->listen);
    free(endpoint->secret);
    free(endpoint);
}

static void endpoint_close(Endpoint *endpoint, const char *reason) {
    TAILQ_REMOVE(&endpoints, endpoint, entry);
    evhttp_del_accept_socket(endpoint->http, steal(&endpoint->bound));
    endpoint->acceptor = NULL;
    timer_stop(endpoint->accept_again);
    TAILQ_EACH_SAFE (http_session, &endpoint->http_sessions, entry)
        http_session_end(http_session, reason);
    TAILQ_EACH_SAFE (connection, &endpoint->connections, entry)
        if (connection->state != CONNECTION_ANSWERING)
            connection_drop(connection);
    timer_start(endpoint->closing, CLOSING_MS);
    broker_wake();
}

static void add_host(Endpoint *endpoint, Str authority) {
    char *host = authority_host(authority);
    if (host)
        strings_add_owned(&endpoint->hosts, host);
}

static void limit_bodies(const Endpoint *endpoint) {
    evhttp_set_max_body_size(endpoint->http, (ev_ssize_t)broker.config->limits.message_bytes);
}

static void endpoint_open(Message_listener_open *message) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const Json *settings = json_parse(&doc, message->settings, &error);
    if (!settings)
        log_fatal("cannot read a listener's settings: %s", error.text);
    Endpoint *endpoint = NEW(Endpoint);
    endpoint->id = message->listener;
    listen_init(&endpoint->listen, settings);
    LIST_EACH (host, strings_list(&endpoint->listen.hosts))
        add_host(endpoint, str(host));
    if (endpoint->listen.url)
        add_host(endpoint, url_authority(endpoint->listen.url));
    strings_add_all(&endpoint->hosts, message->names);
    endpoint->secret = xstrdup(message->secret);
    endpoint->issuer.asking = true; /* the first come unasked */
    endpoint->accept_again = timer_new(accept_again, endpoint);
    endpoint->closing = timer_new(on_closed, endpoint);
    TAILQ_INIT(&endpoint->connections);
    TAILQ_INIT(&endpoint->http_sessions);
    TAILQ_INSERT_TAIL(&endpoints, endpoint, entry);

    endpoint->http = must(evhttp_new(loop()));
    evhttp_set_allowed_methods(endpoint->http, UINT16_MAX);
    evhttp_set_default_content_type(endpoint->http, NULL);
    evhttp_set_max_headers_size(endpoint->http, (ev_ssize_t)endpoint->listen.header_bytes);
    limit_bodies(endpoint);
    evhttp_set_bevcb(endpoint->http, connection_accept, endpoint);
    evhttp_set_gencb(endpoint->http, request_take, endpoint);
    endpoint->acceptor = must(evconnlistener_new(loop(), NULL, NULL, LEV_OPT_CLOSE_ON_FREE, 0,
                                                 steal_fd(&message->socket)));
    evconnlistener_set_error_cb(endpoint->acceptor, on_accept_failed);
    endpoint->bound = must(evhttp_bind_listener(endpoint->http, endpoint->acceptor));
}

static void take_keys(List values) {
    api_keys_replace(values);
    TAILQ_EACH_SAFE (endpoint, &endpoints, entry)
        TAILQ_EACH_SAFE (http_session, &endpoint->http_sessions, entry)
            if (http_session->identity->auth == AUTH_TOKEN &&
                !api_keys_find(&http_session->identity->owner))
                http_session_end(http_session, "The key was revoked");
    broker_wake();
}

bool endpoints_take(Message *message, Bindings *bindings) {
    switch (message->type) {
    case MESSAGE_listener_open:
        endpoint_open(&message->listener_open);
        return true;
    case MESSAGE_listener_close:
        TAILQ_EACH_SAFE (endpoint, &endpoints, entry)
            if (endpoint->id == message->listener_close.listener)
                endpoint_close(endpoint, "The listener was closed");
        return true;
    case MESSAGE_keys:
        take_keys(message->keys.values);
        return true;
    case MESSAGE_jwks:
        TAILQ_EACH_SAFE (endpoint, &endpoints, entry)
            if (endpoint->id == message->jwks.listener)
                auth_take_jwks(endpoint, &message->jwks);
        return true;
    case MESSAGE_session_admitted:
        http_sessions_take_admission(&message->session_admitted, bindings);
        return true;
    case MESSAGE_session_refused:
        http_sessions_take_refusal(&message->session_refused);
        return true;
    default:
        return false;
    }
}

void endpoints_poll(void) {
    static uint64_t generation;
    TAILQ_EACH_SAFE (endpoint, &endpoints, entry) {
        if (generation == broker.generation)
            break;
        limit_bodies(endpoint);
        TAILQ_EACH_SAFE (connection, &endpoint->connections, entry)
            if (connection->http)
                evhttp_connection_set_max_body_size(
                    connection->http, (ev_ssize_t)broker.config->limits.message_bytes);
    }
    generation = broker.generation;
    exchanges_poll();
}

void endpoints_finish(void) {
    TAILQ_EACH_SAFE (endpoint, &endpoints, entry)
        endpoint_close(endpoint, "Postern was stopped");
}
