/*
 * Ends a listener's TLS, and carries each connection to the broker without reading it. A line of
 * JSON goes first: {secret, address}, and for a client certificate {sha256, user, groups, expires}.
 */
#include "broker/connector/core/certificate.h"
#include "broker/connector/core/opener.h"
#include "broker/connector/listener/listener.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/log.h"
#include "protocol/config/listen.h"
#include "protocol/json/splice.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#define MAX_QUEUED_BYTES (256 * KIB)
#define UNREAD_S 30
/* Closing on unread bytes sends a reset, and the last answer could be lost with it. */
#define LINGER_MS 1000
#define ACCEPT_AGAIN_MS 100

DEFINE_AUTO(SSL_CTX, SSL_CTX_free)

typedef struct Tunnel {
    TAILQ_ENTRY(Tunnel) entry;
    struct bufferevent *caller;
    struct bufferevent *broker; /* NULL before the handshake, and once it ends */
    bool greeted;
    char address[INET6_ADDRSTRLEN];
    Timer *deadline;
} Tunnel;

static struct {
    Listen listen;
    char *secret;
    Address broker;
    SSL_CTX *context;
    struct evconnlistener *acceptor;
    Timer *accept_again;
    TAILQ_HEAD(, Tunnel) tunnels;
    size_t count;
} front;

static void tunnel_free(void *context) {
    Tunnel *tunnel = context;
    TAILQ_REMOVE(&front.tunnels, tunnel, entry);
    front.count--;
    bufferevent_free(tunnel->caller);
    if (tunnel->broker)
        bufferevent_free(tunnel->broker);
    timer_free(tunnel->deadline);
    free(tunnel);
    ERR_clear_error();
}

static struct bufferevent *other_end(const Tunnel *tunnel, const struct bufferevent *end) {
    return end == tunnel->caller ? tunnel->broker : tunnel->caller;
}

static void on_read(struct bufferevent *from, void *context) {
    struct bufferevent *to = other_end(context, from);
    struct evbuffer *input = bufferevent_get_input(from);
    if (!to) {
        evbuffer_drain(input, evbuffer_get_length(input));
        return;
    }
    bufferevent_write_buffer(to, input);
    if (evbuffer_get_length(bufferevent_get_output(to)) > MAX_QUEUED_BYTES)
        bufferevent_disable(from, EV_READ);
}

static void on_written(struct bufferevent *to, void *context) {
    Tunnel *tunnel = context;
    if (tunnel->broker) {
        bufferevent_enable(other_end(tunnel, to), EV_READ);
    } else if (tunnel->greeted && !evbuffer_get_length(bufferevent_get_output(to)) &&
               !timer_running(tunnel->deadline)) {
        SSL_shutdown(bufferevent_openssl_get_ssl(to));
        ERR_clear_error();
        shutdown(bufferevent_getfd(to), SHUT_WR);
        timer_start(tunnel->deadline, LINGER_MS);
    }
}

static void on_broker_event(struct bufferevent *broker, short what, void *context) {
    Tunnel *tunnel = context;
    if (what & BEV_EVENT_CONNECTED)
        return;
    on_read(broker, tunnel);
    bufferevent_free(steal(&tunnel->broker));
    bufferevent_enable(tunnel->caller, EV_READ);
    on_written(tunnel->caller, tunnel);
}

static void put_name(Buf *out, const X509_NAME *subject, int index) {
    uint8_t *text = NULL;
    int len =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    json_put_string(out, (Str){(const char *)text, (size_t)MAX(len, 0)});
    OPENSSL_free(text);
}

static void add_certificate(Buf *line, const X509 *certificate) {
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int name = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    uint8_t *der = NULL;
    struct tm end = {0};
    int len = i2d_X509(certificate, &der);
    json_add_text(line, "sha256", digest_of((Str){must(der), (size_t)len}).hex);
    OPENSSL_free(der);
    if (ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end))
        json_add_number(line, "expires", (uint64_t)timegm(&end) * 1000);
    if (name >= 0 && X509_NAME_get_index_by_NID(subject, NID_commonName, name) < 0) {
        json_put_key(line, "user");
        put_name(line, subject, name);
    }
    json_put_key(line, "groups");
    buf_putc(line, '[');
    for (int at = -1;
         (at = X509_NAME_get_index_by_NID(subject, NID_organizationalUnitName, at)) >= 0;) {
        json_put_comma(line);
        put_name(line, subject, at);
    }
    buf_putc(line, ']');
}

static bool reach_broker(Tunnel *tunnel) {
    SCOPED(Buf) line = {0};
    const SSL *session = bufferevent_openssl_get_ssl(tunnel->caller);
    buf_putc(&line, '{');
    json_add_text(&line, "secret", front.secret);
    json_add_text(&line, "address", tunnel->address);
    if (SSL_get0_peer_certificate(session) && SSL_get_verify_result(session) == X509_V_OK)
        add_certificate(&line, SSL_get0_peer_certificate(session));
    buf_puts(&line, "}\n");

    tunnel->greeted = true;
    timer_stop(tunnel->deadline);
    tunnel->broker = must(bufferevent_socket_new(loop(), -1, BEV_OPT_CLOSE_ON_FREE));
    if (bufferevent_socket_connect(tunnel->broker, &front.broker.any, sizeof(front.broker)) < 0)
        return false;
    setsockopt(bufferevent_getfd(tunnel->broker), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    bufferevent_setcb(tunnel->broker, on_read, on_written, on_broker_event, tunnel);
    bufferevent_write(tunnel->broker, line.data, line.len);
    bufferevent_enable(tunnel->broker, EV_READ);
    return true;
}

static void on_caller_event(struct bufferevent *caller UNUSED, short what, void *context) {
    Tunnel *tunnel = context;
    if (!(what & BEV_EVENT_CONNECTED) || (!tunnel->greeted && !reach_broker(tunnel)))
        tunnel_free(tunnel);
}

/* The broker bounds those that have reached it. As many again may be on their way. */
static bool make_room(void) {
    if (front.count < 2 * front.listen.connections)
        return true;
    TAILQ_EACH_SAFE (tunnel, &front.tunnels, entry) {
        if (!tunnel->broker) {
            tunnel_free(tunnel);
            return true;
        }
    }
    return false;
}

static void on_accept(struct evconnlistener *acceptor UNUSED, evutil_socket_t fd,
                      struct sockaddr *from, int len, void *context UNUSED) {
    Address peer = {0};
    if (!make_room()) {
        close_fd(&fd);
        return;
    }
    Tunnel *tunnel = NEW(Tunnel);
    memcpy(&peer, from, MIN((size_t)len, sizeof(peer)));
    inet_ntop(from->sa_family,
              from->sa_family == AF_INET ? (void *)&peer.v4.sin_addr : &peer.v6.sin6_addr,
              tunnel->address, sizeof(tunnel->address));
    tunnel->caller = must(bufferevent_openssl_socket_new(
        loop(), fd, must(SSL_new(front.context)), BUFFEREVENT_SSL_ACCEPTING,
        BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
    tunnel->deadline = timer_new(tunnel_free, tunnel);
    timer_start(tunnel->deadline, front.listen.request_ms);
    TAILQ_INSERT_TAIL(&front.tunnels, tunnel, entry);
    front.count++;
    bufferevent_setcb(tunnel->caller, on_read, on_written, on_caller_event, tunnel);
    bufferevent_set_timeouts(tunnel->caller, NULL, &(struct timeval){UNREAD_S});
    bufferevent_enable(tunnel->caller, EV_READ);
}

static void accept_again(void *context UNUSED) {
    evconnlistener_enable(front.acceptor);
}

static void on_accept_failed(struct evconnlistener *acceptor, void *context UNUSED) {
    evconnlistener_disable(acceptor);
    timer_start(front.accept_again, ACCEPT_AGAIN_MS);
}

void tls_serve(Message_tls_serve *order) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const Json *settings = json_parse(&doc, order->settings, &error);
    if (!settings || !opener_allow(NULL, &error))
        log_fatal("%s", error.text);
    listen_init(&front.listen, settings);
    front.secret = xstrdup(order->secret);
    address_read_host(&front.broker, "localhost");
    front.broker.v4.sin_port = htons((uint16_t)order->port);
    TAILQ_INIT(&front.tunnels);
    front.accept_again = timer_new(accept_again, NULL);
    front.acceptor = must(
        evconnlistener_new(loop(), on_accept, NULL, LEV_OPT_DISABLED, 0, steal_fd(&order->socket)));
    evconnlistener_set_error_cb(front.acceptor, on_accept_failed);
}

/* A certificate is optional only where it is one of several ways to authenticate. */
static void ask_for_certificates(SSL_CTX *context, Str authorities) {
    bool optional = (front.listen.auth & AUTH_CERTIFICATE) && front.listen.auth != AUTH_CERTIFICATE;
    certificate_trust_all(context, authorities, true); /* with none, no client gets in by one */
    X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | (optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT),
                       NULL);
}

bool tls_take_keys(const Message_tls_keys *keys) {
    if (!front.acceptor || !keys->cert.len || !keys->key.len)
        return false;
    AUTO(SSL_CTX) *context = must(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
    /* With no session resumed, every connection's certificate is checked afresh. */
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    if (!certificate_use_chain(context, keys->cert) || !certificate_use_key(context, keys->key))
        log_fatal("cannot use the certificate for %s: %s", front.listen.address,
                  ERR_reason_error_string(ERR_peek_last_error()) ?: "OpenSSL gives no reason");
    if (keys->client_ca.len)
        ask_for_certificates(context, keys->client_ca);
    ERR_clear_error();
    SSL_CTX_free(front.context);
    front.context = steal(&context);
    evconnlistener_enable(front.acceptor);
    return true;
}
