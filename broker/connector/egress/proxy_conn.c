/* One connection from the sandbox: where it wants to go, whether it may, and the way there. */
#include "broker/connector/core/url.h"
#include "broker/connector/egress/egress.h"
#include "broker/connector/egress/offer.h"
#include "broker/connector/egress/proxy_request.h"
#include "broker/connector/egress/pump.h"
#include "broker/connector/egress/tally.h"
#include "broker/connector/egress/verdict.h"
#include "protocol/base/clock.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <sys/socket.h>

#define HEAD_SECONDS 60
#define READ_BYTES (16 * KIB)
#define TUNNEL_OPEN "HTTP/1.1 200 Connection established\r\n\r\n"

typedef enum ProxyMode {
    WAY_HTTP,
    WAY_CONNECT,
    WAY_TCP,
    WAY_ROUTE,
} ProxyMode;

static const char *const way_names[] = {"http", "connect", "tcp", "credentials"};

typedef struct ProxyConn {
    TAILQ_ENTRY(ProxyConn) entry;
    int inside;
    struct event *readable;
    uint64_t deadline_ms; /* for its head */
    Buf in, up;           /* as it came, and as it is sent on */
    uint64_t more_up;
    ProxyMode way;
    const CredentialRoute *route;
    Host host;
    const char *listed; /* the entry that allows the host */
    char *answer;       /* the approval or grant that did so in its place, or "boundary" for a no */
    Dial *dial;
    Traffic *traffic; /* once it is made */
    bool proxied, dialled;
    Error refusal; /* of the first address that was not dialled */
} ProxyConn;

static TAILQ_HEAD(, ProxyConn) proxy_conns = TAILQ_HEAD_INITIALIZER(proxy_conns);

/* With no Dial, the sandbox gets `answer` and nothing more. */
static void hand_over(ProxyConn *conn, Dial *dial, Str answer) {
    event_free(conn->readable);
    pump_start(&(PumpAsk){.inside = conn->inside,
                          .outside = dial,
                          .traffic = conn->traffic,
                          .up = dial ? buf_str(&conn->up) : (Str){0},
                          .down = answer,
                          .more_up = conn->more_up,
                          .key = conn->route ? conn->route->key : NULL,
                          .ended = egress_connection_ended});
    TAILQ_REMOVE(&proxy_conns, conn, entry);
    dial_free(conn->dial);
    buf_clear(&conn->in);
    buf_clear(&conn->up);
    free(conn->answer);
    free(conn);
}

/* The reason is in the status line too, since that is all that many clients show of a CONNECT. */
static void fail(ProxyConn *conn, unsigned status, const char *reason) {
    SCOPED(Buf) line = {0};
    buf_put_visible(&line, str(reason));
    AUTO_FREE char *answer = xprintf("HTTP/1.1 %u %s\r\nContent-Type: text/plain\r\n"
                                     "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
                                     status, line.data, line.len + 1, line.data);
    hand_over(conn, NULL, str(conn->way == WAY_TCP ? NULL : answer));
}

/* With no `reason`, the connection was made. */
static void record(ProxyConn *conn, bool allowed, const char *address, const char *reason) {
    const char *rule =
        allowed == (conn->listed != NULL) && !conn->route ? conn->answer ?: conn->listed : NULL;
    const Host reached = egress_reached_at(conn->inside);
    const Message_egress_decided decided = {
        .allowed = allowed,
        .host = conn->host.name,
        .port = conn->host.port,
        .way = way_names[conn->way],
        .address = address,
        .rule = rule && rule[0] == HOST_TRUSTED ? HOSTS_REGISTRIES : rule,
        .reason = reason,
        .proxy_address = reached.name,
    };
    if (reason)
        tally_add(egress.supervisor, decided);
    else
        conn->traffic = traffic_begin(egress.supervisor, decided);
}

static void refuse(ProxyConn *conn, const char *why) {
    AUTO_FREE char *host = host_text(&conn->host);
    AUTO_FREE char *reason = xprintf("Postern refused a connection to %s: %s", host, why);
    record(conn, false, NULL, reason);
    fail(conn, 403, reason);
}

static bool check_address(void *context, const Host *address) {
    ProxyConn *conn = context;
    const char *kind = verdict_address(strings_list(&egress.hosts), conn->listed, address);
    AUTO_FREE char *text = host_text(address);
    conn->dialled |= !kind;
    if (kind && !conn->refusal.text[0])
        error_set(&conn->refusal,
                  "it leads to %s address, which must be listed itself. To allow it, add \"%s\" to "
                  "%s in Postern's config.",
                  kind, text, egress.place);
    return !kind;
}

static void on_dialled(void *context, const char *problem) {
    ProxyConn *conn = context;
    if (!problem) {
        record(conn, true, conn->proxied ? "proxy" : dial_address(conn->dial), NULL);
        hand_over(conn, steal(&conn->dial), str(conn->way == WAY_CONNECT ? TUNNEL_OPEN : NULL));
    } else if (conn->refusal.text[0] && !conn->dialled) {
        refuse(conn, conn->refusal.text);
    } else {
        AUTO_FREE char *host = host_text(&conn->host);
        AUTO_FREE char *reason = xprintf("Postern could not reach %s%s: %s", host,
                                         conn->proxied ? " through your proxy" : "", problem);
        record(conn, true, NULL, reason);
        fail(conn, 502, reason);
    }
}

/* `tunnel` is the user's own proxy, which resolves the name. */
static void dial(ProxyConn *conn, const Host *host, bool secure, const char *tunnel) {
    event_del(conn->readable);
    conn->proxied |= tunnel != NULL;
    conn->dial =
        dial_new(egress.client, &(DialAsk){host, secure, tunnel,
                                           conn->proxied ? NULL : check_address, on_dialled, conn});
}

static void take_request(ProxyConn *conn);
static void take_plain(ProxyConn *conn);

static void refuse_unlisted(ProxyConn *conn) {
    AUTO_FREE char *host = host_text(&conn->host);
    AUTO_FREE char *why =
        xprintf("it is not on this sandbox's host list. To allow it, add \"%s\" to "
                "%s in Postern's config.",
                host, egress.place);
    refuse(conn, why);
}

static void on_answered(void *context, const Message_boundary_answer *answer) {
    ProxyConn *conn = context;
    if (answer->allowed) {
        conn->answer = xstrdup(answer->rule);
        (conn->way == WAY_TCP ? take_plain : take_request)(conn);
    } else if (answer->reason[0]) {
        conn->answer = xstrdup("boundary");
        record(conn, false, NULL, answer->reason);
        fail(conn, 403, answer->reason);
    } else {
        refuse_unlisted(conn);
    }
}

/* False once it was refused. */
static bool is_under_caps(ProxyConn *conn) {
    if (host_caps_allow(strings_list(&egress.caps), &conn->host))
        return true;
    refuse(conn, HOST_CAP_REFUSAL ".");
    return false;
}

/* False once it was refused, or while a person is asked. After a yes, its request is taken anew. */
static bool admit(ProxyConn *conn) {
    conn->listed = verdict_entry(strings_list(&egress.hosts), &conn->host);
    if (!is_under_caps(conn))
        return false;
    const char *offered = !conn->listed && egress.asks_for_hosts
                              ? offer_entry(strings_list(&egress.registries), &conn->host)
                              : NULL;
    if (offered && !conn->answer) {
        event_del(conn->readable);
        offer_ask(egress.supervisor, &conn->host, egress_reached_at(conn->inside).name, on_answered,
                  conn);
        return false;
    }
    conn->listed = conn->listed ?: offered;
    if (!conn->listed)
        refuse_unlisted(conn);
    else if (!conn->host.literal || check_address(conn, &conn->host))
        return true;
    else
        refuse(conn, conn->refusal.text);
    return false;
}

static const char *proxy_for(const ProxyConn *conn, bool secure) {
    return verdict_proxy(strings_list(&egress.env), &conn->host, secure);
}

static void take_body(ProxyConn *conn, const ProxyRequest *request) {
    const size_t early = MIN(conn->in.len - request->head_bytes, request->body_bytes);
    buf_put(&conn->up, (Str){conn->in.data + request->head_bytes, early});
    conn->more_up = request->body_bytes - early;
}

static const char *slash_before(Str rest) {
    return rest.len && rest.data[0] == '/' ? "" : "/";
}

/* An HTTP proxy gets plain requests as they are, since many open no tunnel to port 80. An upgrade
 * needs the tunnel: if it were declined, what follows would be requests to that proxy, for any
 * host. */
static void forward(ProxyConn *conn, const ProxyRequest *request) {
    const Url *url = &request->url;
    const char *proxy = proxy_for(conn, url->secure);
    AUTO_FREE char *full =
        xprintf("%s%s", proxy && !strstr(proxy, "://") ? "http://" : "", proxy ? proxy : "");
    Url via;
    const bool whole = !url->secure && !request->upgrade && url_split(&via, str(full));
    SCOPED(Buf) target = {0};
    SCOPED(Buf) login = {0};
    if (whole)
        buf_printf(&target, "http://%.*s", STR_FORMAT(url->authority));
    buf_printf(&target, "%s%.*s", slash_before(url->rest), STR_FORMAT(url->rest));
    if (whole && via.login.len) {
        buf_puts(&login, "Proxy-Authorization: Basic ");
        url_put_login(&login, via.login);
    }
    request_put(&conn->up, request, &(Rewrite){buf_str(&target), url->authority, LIST(login.data)});
    take_body(conn, request);
    conn->proxied = whole;
    if (whole)
        dial(conn, &via.host, via.secure, NULL);
    else
        dial(conn, &conn->host, url->secure, proxy);
}

static bool take_token(Str *rest) {
    const size_t length = strlen(egress.token);
    if (rest->len < length || CRYPTO_memcmp(rest->data, egress.token, length) != 0)
        return false;
    *rest = (Str){rest->data + length, rest->len - length};
    return true;
}

static void follow_route(ProxyConn *conn, const ProxyRequest *request) {
    static const char trusted[] = {HOST_TRUSTED, '\0'};
    const Url *url = &conn->route->url;
    Str rest = request->url.rest;
    conn->way = WAY_ROUTE;
    conn->host = url->host;
    conn->listed = trusted;
    if (!is_under_caps(conn))
        return;
    if ((conn->route->shared && !take_token(&rest)) || !path_is_below(rest, url->rest)) {
        refuse(conn, "the request is not below the base URL of this credentials route.");
        return;
    }
    if (str_equal(request->method, str("TRACE"))) {
        refuse(conn, "the answer to TRACE would hold the key.");
        return;
    }
    AUTO_FREE char *target = xprintf("%s%.*s", slash_before(rest), STR_FORMAT(rest));
    /* Uncompressed, so that a key which the server quotes can be found. */
    request_put(&conn->up, request,
                &(Rewrite){str(target), url->authority,
                           LIST(conn->route->header, "Accept-Encoding: identity")});
    take_body(conn, request);
    dial(conn, &url->host, url->secure, proxy_for(conn, url->secure));
}

/* Some clients send even a route's requests to the proxy. */
static const CredentialRoute *route_at(const Host *host) {
    VEC_EACH (route, &egress.routes)
        if (route->port == host->port && streq(host->name, "127.0.0.1"))
            return route;
    return NULL;
}

static void take_request(ProxyConn *conn) {
    ProxyRequest request;
    Error error;
    const RequestForm form = request_parse(&request, buf_str(&conn->in), &error);
    if (form == REQUEST_INCOMPLETE)
        return;
    const bool names_host = form == REQUEST_CONNECT || form == REQUEST_ABSOLUTE;
    const CredentialRoute *named = names_host ? route_at(&request.url.host) : NULL;
    if (form == REQUEST_BAD || (conn->route ? names_host && named != conn->route : !names_host)) {
        AUTO_FREE char *reason = xprintf("Postern cannot use this request: %s.",
                                         form == REQUEST_BAD ? error.text
                                         : names_host        ? "a credentials route is not a proxy"
                                                      : "a request to a proxy needs a whole URL");
        fail(conn, 400, reason);
    } else if (named && form == REQUEST_CONNECT) {
        conn->route = named;
        buf_consume(&conn->in, request.head_bytes);
        send(conn->inside, TUNNEL_OPEN, strlen(TUNNEL_OPEN), 0);
        event_active(conn->readable, EV_READ, 0);
    } else if (named || conn->route) {
        conn->route = named ? named : conn->route;
        follow_route(conn, &request);
    } else {
        conn->way = form == REQUEST_CONNECT ? WAY_CONNECT : WAY_HTTP;
        conn->host = request.url.host;
        if (!admit(conn))
            return;
        if (form == REQUEST_ABSOLUTE) {
            forward(conn, &request);
            return;
        }
        take_body(conn, &request);
        dial(conn, &conn->host, false, proxy_for(conn, true));
    }
}

static void on_readable(evutil_socket_t inside, short what, void *context) {
    ProxyConn *conn = context;
    const ssize_t got = recv(inside, buf_reserve(&conn->in, READ_BYTES), READ_BYTES, 0);
    /* libevent's clock is coarse, so its timeout can come just before the deadline. */
    const bool late = (what & EV_TIMEOUT) || clock_ms() >= conn->deadline_ms;
    if (got == 0 || (got < 0 && errno != EAGAIN) || late) {
        hand_over(conn, NULL, (Str){0});
        return;
    }
    buf_resize(&conn->in, conn->in.len + (size_t)MAX(got, 0));
    take_request(conn);
}

static void take_plain(ProxyConn *conn) {
    const Host *host = &conn->host;
    /* Outside a sandbox, too, only the web goes through the user's proxy. */
    const bool web = host->port == 443 || host->port == 80;
    if (admit(conn))
        dial(conn, host, false, web ? proxy_for(conn, host->port == 443) : NULL);
}

void proxy_conn_start(int inside, const CredentialRoute *route, const Host *host) {
    ProxyConn *conn = NEW(ProxyConn);
    *conn = (ProxyConn){
        .inside = inside,
        .readable = must(event_new(loop(), inside, EV_READ | EV_PERSIST, on_readable, conn)),
        .deadline_ms = clock_ms() + HEAD_SECONDS * 1000ULL,
        .more_up = BODY_UNTIL_CLOSE,
        .route = route};
    TAILQ_INSERT_TAIL(&proxy_conns, conn, entry);
    if (!host) {
        event_add(conn->readable, &(struct timeval){.tv_sec = HEAD_SECONDS});
        return;
    }
    conn->way = WAY_TCP;
    conn->host = *host;
    take_plain(conn);
}

void proxy_conns_abandon(void) {
    ProxyConn *conn;
    TAILQ_FOREACH (conn, &proxy_conns, entry)
        if (conn->dial)
            record(conn, true, NULL, "The sandbox ended before the connection was made.");
}
