#include "broker/connector/forward/channel.h"

#include "broker/connector/core/certificate.h"
#include "broker/connector/core/trust.h"
#include "protocol/base/clock.h"
#include "protocol/base/uri.h"
#include "protocol/config/hosts.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <strings.h>
#include <unistd.h>

/* Little enough that a slow collector can read it all while we wait for its close. */
#define SEND_BUFFER_BYTES (128 * 1024)
#define LAST_ACK_POLL_MS 5

struct SyslogRoute {
    char *host, *port;
    SSL_CTX *tls;                          /* NULL for plain TCP */
    const char *ca, *ca_files, *ca_folder; /* each may be NULL */
    uint64_t timeout_ms;
    int lifeline;
};

struct SyslogChannel {
    const SyslogRoute *route;
    int fd;
    SSL *tls;
    uint64_t deadline;
};

static bool tls_error(Error *error, const char *what) {
    const char *reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return error_set(error, "%s: %s", what, reason ? reason : "it is not valid");
}

/* Anew for each connection, since the files may have been replaced. */
static bool set_trust(const SyslogRoute *route, Error *error) {
    SSL_CTX *tls = route->tls;
    SSL_CTX_set_cert_store(tls, must(X509_STORE_new()));
    if (!route->ca)
        return (SSL_CTX_set_default_verify_paths(tls) &&
                (!route->ca_folder ||
                 SSL_CTX_load_verify_locations(tls, NULL, route->ca_folder))) ||
               tls_error(error, "the system's certificates");
    AUTO_FREE char *current = trust_read_files(route->ca_files);
    return certificate_trust_all(tls, str(current ? current : route->ca), false) ||
           tls_error(error, "tls.ca");
}

static bool set_identity(SSL_CTX *tls, const char *cert, const char *key, Error *error) {
    if (!certificate_use_chain(tls, str(cert)))
        return tls_error(error, "tls.cert");
    return certificate_use_key(tls, str(key ? key : cert)) || tls_error(error, "tls.key");
}

static bool set_tls(SyslogRoute *route, List settings, List environment, Error *error) {
    SSL_CTX *tls = route->tls = must(SSL_CTX_new(TLS_client_method()));
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(tls);
    const char *cert = list_value(settings, "cert"),
               *folder = list_value(environment, "SSL_CERT_DIR");
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE);
    /* Many collectors close without TLS's own goodbye. They send nothing that could be cut. */
    SSL_CTX_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (!SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION) ||
        (!X509_VERIFY_PARAM_set1_ip_asc(checks, route->host) &&
         !X509_VERIFY_PARAM_set1_host(checks, route->host, 0)))
        return tls_error(error, "url");
    route->ca = list_value(settings, "ca");
    route->ca_files = list_value(settings, "caFiles");
    route->ca_folder = folder && *folder ? folder : NULL;
    return set_trust(route, error) &&
           (!cert || set_identity(tls, cert, list_value(settings, "key"), error));
}

SyslogRoute *route_new(List settings, List environment, uint64_t timeout_ms, int lifeline,
                       Error *error) {
    static SyslogRoute route;
    const char *text = list_value(settings, "url");
    bool secure = strncasecmp(text, "tls:", strlen("tls:")) == 0;
    const Str authority = uri_split(str(text)).authority;
    Host host;
    if (!authority.len || strchr(text, '@') || !host_parse(&host, authority)) {
        error_set(error, "url: expected %s://HOST:PORT", secure ? "tls" : "tcp");
        return NULL;
    }
    /* A name stays as it is spelt, since a final dot matters to the resolver. */
    const Str name =
        host.literal ? str(host.name) : str_head(authority, strcspn(authority.data, ":"));
    route = (SyslogRoute){.host = str_dup(name),
                          .port = xprintf("%d", host.port
                                                    ?: secure ? 6514
                                                              : 514),
                          .timeout_ms = timeout_ms,
                          .lifeline = lifeline};
    return !secure || set_tls(&route, settings, environment, error) ? &route : NULL;
}

static void be_patient(SyslogChannel *channel) {
    channel->deadline = clock_ms() + channel->route->timeout_ms;
}

/* With no events it only lets a moment pass. */
static bool await(const SyslogChannel *channel, short events, const char *what, Error *error) {
    struct pollfd fds[] = {{channel->route->lifeline, POLLRDHUP}, {channel->fd, events}};
    uint64_t now = clock_ms();
    int ready = now >= channel->deadline ? 0
                : events                 ? poll(fds, 2, (int)(channel->deadline - now))
                                         : poll(fds, 1, LAST_ACK_POLL_MS);
    if (fds[0].revents)
        _Exit(EXIT_SUCCESS);
    return ready != 0 || (!events && now < channel->deadline) ||
           error_set(error, "it did not %s within %g s", what,
                     (double)channel->route->timeout_ms / 1000);
}

static bool is_sound(const SyslogChannel *channel) {
    int fault = 0;
    if (getsockopt(channel->fd, SOL_SOCKET, SO_ERROR, &fault, &(socklen_t){sizeof(fault)}) < 0)
        return false;
    errno = fault;
    return fault == 0;
}

static bool broken(Error *error) {
    return errno ? error_errno(error, "the connection broke")
                 : error_set(error, "it closed the connection");
}

/* After a call that made no progress: waits until it is worth making again, or says why not. */
static bool await_retry(SyslogChannel *channel, long result, short events, const char *what,
                        Error *error) {
    if (!channel->tls)
        return errno == EAGAIN ? await(channel, events, what, error) : broken(error);
    int kind = SSL_get_error(channel->tls, (int)result);
    long verdict = SSL_get_verify_result(channel->tls);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return await(channel, kind == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, what, error);
    if (verdict != X509_V_OK)
        return error_set(error, "its certificate is not trusted: %s",
                         X509_verify_cert_error_string(verdict));
    return kind == SSL_ERROR_SSL ? tls_error(error, "TLS failed") : broken(error);
}

/* OpenSSL's answers are read with these two. */
static void forget_errors(void) {
    ERR_clear_error();
    errno = 0;
}

static bool connect_to(SyslogChannel *channel, const struct addrinfo *address, Error *error) {
    const SyslogRoute *route = channel->route;
    close_fd(&channel->fd);
    channel->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (channel->fd >= 0 &&
        setsockopt(channel->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int)) ==
            0 &&
        (connect(channel->fd, address->ai_addr, address->ai_addrlen) == 0 ||
         errno == EINPROGRESS)) {
        be_patient(channel);
        if (!await(channel, POLLOUT, "take a connection", error))
            return false;
        if (is_sound(channel))
            return true;
    }
    return error_errno(error, "cannot connect to %s port %s", route->host, route->port);
}

static bool shake_hands(SyslogChannel *channel, Error *error) {
    const SyslogRoute *route = channel->route;
    if (!set_trust(route, error))
        return false;
    channel->tls = must(SSL_new(route->tls));
    bool named = X509_VERIFY_PARAM_get0_host(SSL_CTX_get0_param(route->tls), 0);
    if (!SSL_set_fd(channel->tls, channel->fd) ||
        (named && !SSL_set_tlsext_host_name(channel->tls, route->host)))
        return tls_error(error, "TLS failed");
    for (;;) {
        forget_errors();
        int result = SSL_connect(channel->tls);
        if (result == 1)
            return true;
        if (!await_retry(channel, result, 0, "answer in TLS", error))
            return false;
    }
}

SyslogChannel *channel_open(const SyslogRoute *route, Error *error) {
    struct addrinfo *addresses;
    int fault = getaddrinfo(route->host, route->port,
                            &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (fault) {
        error_set(error, "cannot look up %s: %s", route->host, gai_strerror(fault));
        return NULL;
    }
    AUTO(SyslogChannel) *channel = NEW(SyslogChannel);
    *channel = (SyslogChannel){.route = route, .fd = -1};
    bool connected = false;
    for (const struct addrinfo *each = addresses; each && !connected; each = each->ai_next)
        connected = connect_to(channel, each, error);
    freeaddrinfo(addresses);
    return connected && (!route->tls || shake_hands(channel, error)) ? steal(&channel) : NULL;
}

typedef enum Heard {
    HEARD_NOTHING,
    HEARD_END,
    HEARD_FAULT,
} Heard;

/* Syslog has no answers, so whatever comes is dropped. */
static Heard listen_now(SyslogChannel *channel, Error *error) {
    char bytes[4096];
    long got;
    do {
        forget_errors();
        got = channel->tls ? SSL_read(channel->tls, bytes, sizeof(bytes))
                           : read(channel->fd, bytes, sizeof(bytes));
    } while (got > 0 && clock_ms() < channel->deadline);
    if (got > 0 || errno == EAGAIN)
        return HEARD_NOTHING;
    if (channel->tls ? SSL_get_error(channel->tls, (int)got) == SSL_ERROR_ZERO_RETURN : got == 0)
        return HEARD_END;
    return await_retry(channel, got, POLLIN, "listen", error) ? HEARD_NOTHING : HEARD_FAULT;
}

static bool is_open(SyslogChannel *channel, Error *error) {
    be_patient(channel);
    Heard heard = listen_now(channel, error);
    return heard == HEARD_END ? error_set(error, "it closed the connection")
                              : heard == HEARD_NOTHING;
}

bool channel_write(SyslogChannel *channel, Str bytes, Error *error) {
    if (!is_open(channel, error))
        return false;
    while (bytes.len > 0) {
        forget_errors();
        long put = channel->tls ? SSL_write(channel->tls, bytes.data, (int)bytes.len)
                                : write(channel->fd, bytes.data, bytes.len);
        if (put > 0) {
            bytes = (Str){bytes.data + put, bytes.len - (size_t)put};
            be_patient(channel);
        } else if (!await_retry(channel, put, POLLOUT, "read", error)) {
            return false;
        }
    }
    return true;
}

/* A close of its own accord may have crossed our last bytes. Its kernel then answers them with a
 * reset, where otherwise it acknowledges them and the connection ends. */
static bool await_last_ack(SyslogChannel *channel, Error *error) {
    for (;;) {
        struct tcp_info info;
        if (getsockopt(channel->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) < 0 ||
            !is_sound(channel))
            return broken(error);
        if (info.tcpi_state == TCP_CLOSE || info.tcpi_state == TCP_TIME_WAIT)
            return true;
        if (!await(channel, 0, "read to the end and close", error))
            return false;
    }
}

bool channel_finish(SyslogChannel *channel, Error *error) {
    if (!is_open(channel, error))
        return false;
    while (channel->tls) {
        forget_errors();
        int result = SSL_shutdown(channel->tls);
        if (result >= 0)
            break;
        if (!await_retry(channel, result, 0, "read", error))
            return false;
    }
    if (shutdown(channel->fd, SHUT_WR) < 0)
        return broken(error);
    Heard heard;
    while ((heard = listen_now(channel, error)) == HEARD_NOTHING)
        if (!await(channel, POLLIN, "read to the end and close", error))
            return false;
    return heard == HEARD_END && await_last_ack(channel, error);
}

void channel_free(SyslogChannel *channel) {
    if (!channel)
        return;
    SSL_free(channel->tls);
    close_fd(&channel->fd);
    free(channel);
}
