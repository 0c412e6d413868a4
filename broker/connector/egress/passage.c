/* One connection from the sandbox: where it wants to go, whether it may, and the way there. */
#include "broker/connector/egress/egress.h"
#include "broker/connector/egress/pump.h"
#include "broker/connector/egress/request.h"
#include "broker/connector/egress/tally.h"
#include "broker/connector/egress/verdict.h"
#include "broker/connector/url.h"
#include "protocol/runtime/clock.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <sys/socket.h>

#define HEAD_SECONDS 60
#define READ_BYTES (16 * KIB)
#define TUNNEL_OPEN "HTTP/1.1 200 Connection established\r\n\r\n"

typedef enum Way {
    WAY_HTTP,
    WAY_CONNECT,
    WAY_TCP,
    WAY_ROUTE,
} Way;

static const char *const way_names[] = {"http", "connect", "tcp", "credentials"};

typedef struct Passage {
    TAILQ_ENTRY(Passage) entry;
    int inside;
    struct event *readable;
    uint64_t deadline_ms; /* for its head */
    Buf in, up;           /* as it came, and as it is sent on */
    uint64_t more_up;
    Way way;
    const Route *route;
    Host host;
    const char *listed; /* the entry that allows the host */
    Dial *dial;
    bool proxied, dialled;
    Error refusal; /* of the first address that was not dialled */
} Passage;

static TAILQ_HEAD(, Passage) passages = TAILQ_HEAD_INITIALIZER(passages);

/* With no Dial, the sandbox gets `answer` and nothing more. */
static void hand_over(Passage *passage, Dial *dial, Str answer) {
    event_free(passage->readable);
    pump_start(&(PumpAsk){.inside = passage->inside,
                          .outside = dial,
                          .up = dial ? buf_str(&passage->up) : (Str){0},
                          .down = answer,
                          .more_up = passage->more_up,
                          .key = passage->route ? passage->route->key : NULL,
                          .ended = egress_connection_ended});
    TAILQ_REMOVE(&passages, passage, entry);
    dial_free(passage->dial);
    buf_clear(&passage->in);
    buf_clear(&passage->up);
    free(passage);
}

/* The reason is in the status line too, since that is all that many clients show of a CONNECT. */
static void fail(Passage *passage, unsigned status, const char *reason) {
    SCOPED(Buf) line = {0};
    buf_put_visible(&line, str(reason));
    AUTO_FREE char *answer = xprintf("HTTP/1.1 %u %s\r\nContent-Type: text/plain\r\n"
                                     "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
                                     status, line.data, line.len + 1, line.data);
    hand_over(passage, NULL, str(passage->way == WAY_TCP ? NULL : answer));
}

static void record(const Passage *passage, bool allowed, const char *address, const char *reason) {
    const char *rule = allowed && !passage->route ? passage->listed : NULL;
    tally_add(egress.supervisor,
              (Message_egress_decided){
                  .allowed = allowed,
                  .host = passage->host.name,
                  .port = passage->host.port,
                  .way = way_names[passage->way],
                  .address = address,
                  .rule = rule && rule[0] == HOST_TRUSTED ? HOSTS_REGISTRIES : rule,
                  .reason = reason,
              });
}

static void refuse(Passage *passage, const char *why) {
    AUTO_FREE char *host = host_text(&passage->host);
    AUTO_FREE char *reason = xprintf("Postern refused a connection to %s: %s", host, why);
    record(passage, false, NULL, reason);
    fail(passage, 403, reason);
}

static bool check_address(void *context, const Host *address) {
    Passage *passage = context;
    const char *kind = verdict_address(strings_list(&egress.hosts), passage->listed, address);
    AUTO_FREE char *text = host_text(address);
    passage->dialled |= !kind;
    if (kind && !passage->refusal.text[0])
        error_set(&passage->refusal,
                  "it leads to %s address, which must be listed itself. To allow it, add \"%s\" to "
                  "%s in Postern's config.",
                  kind, text, egress.place);
    return !kind;
}

static void on_dialled(void *context, const char *problem) {
    Passage *passage = context;
    if (!problem) {
        record(passage, true, passage->proxied ? "proxy" : dial_address(passage->dial), NULL);
        hand_over(passage, steal(&passage->dial),
                  str(passage->way == WAY_CONNECT ? TUNNEL_OPEN : NULL));
    } else if (passage->refusal.text[0] && !passage->dialled) {
        refuse(passage, passage->refusal.text);
    } else {
        AUTO_FREE char *host = host_text(&passage->host);
        AUTO_FREE char *reason = xprintf("Postern could not reach %s%s: %s", host,
                                         passage->proxied ? " through your proxy" : "", problem);
        record(passage, true, NULL, reason);
        fail(passage, 502, reason);
    }
}

/* `tunnel` is the user's own proxy, which resolves the name. */
static void dial(Passage *passage, const Host *host, bool secure, const char *tunnel) {
    event_del(passage->readable);
    passage->proxied |= tunnel != NULL;
    passage->dial = dial_new(egress.client, &(DialAsk){host, secure, tunnel,
                                                       passage->proxied ? NULL : check_address,
                                                       on_dialled, passage});
}

/* False once it was refused. */
static bool admit(Passage *passage) {
    passage->listed = verdict_entry(strings_list(&egress.hosts), &passage->host);
    AUTO_FREE char *host = host_text(&passage->host);
    if (!passage->listed)
        error_set(&passage->refusal,
                  "it is not on this sandbox's host list. To allow it, add \"%s\" to %s in "
                  "Postern's config.",
                  host, egress.place);
    else if (!passage->host.literal || check_address(passage, &passage->host))
        return true;
    refuse(passage, passage->refusal.text);
    return false;
}

static const char *proxy_for(const Passage *passage, bool secure) {
    return verdict_proxy(strings_list(&egress.env), &passage->host, secure);
}

static void take_body(Passage *passage, const Request *request) {
    const size_t early = MIN(passage->in.len - request->head_bytes, request->body_bytes);
    buf_put(&passage->up, (Str){passage->in.data + request->head_bytes, early});
    passage->more_up = request->body_bytes - early;
}

static const char *slash_before(Str rest) {
    return rest.len && rest.data[0] == '/' ? "" : "/";
}

/* An HTTP proxy gets plain requests as they are, since many open no tunnel to port 80. An upgrade
 * needs the tunnel: if it were declined, what follows would be requests to that proxy, for any
 * host. */
static void forward(Passage *passage, const Request *request) {
    const Url *url = &request->url;
    const char *proxy = proxy_for(passage, url->secure);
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
    request_put(&passage->up, request,
                &(Rewrite){buf_str(&target), url->authority, LIST(login.data)});
    take_body(passage, request);
    passage->proxied = whole;
    if (whole)
        dial(passage, &via.host, via.secure, NULL);
    else
        dial(passage, &passage->host, url->secure, proxy);
}

static bool take_token(Str *rest) {
    const size_t length = strlen(egress.token);
    if (rest->len < length || CRYPTO_memcmp(rest->data, egress.token, length) != 0)
        return false;
    *rest = (Str){rest->data + length, rest->len - length};
    return true;
}

static void follow_route(Passage *passage, const Request *request) {
    static const char trusted[] = {HOST_TRUSTED, '\0'};
    const Url *url = &passage->route->url;
    Str rest = request->url.rest;
    passage->way = WAY_ROUTE;
    passage->host = url->host;
    passage->listed = trusted;
    if ((passage->route->shared && !take_token(&rest)) || !path_is_below(rest, url->rest)) {
        refuse(passage, "the request is not below the base URL of this credentials route.");
        return;
    }
    if (str_equal(request->method, str("TRACE"))) {
        refuse(passage, "the answer to TRACE would hold the key.");
        return;
    }
    AUTO_FREE char *target = xprintf("%s%.*s", slash_before(rest), STR_FORMAT(rest));
    /* Uncompressed, so that a key which the server quotes can be found. */
    request_put(&passage->up, request,
                &(Rewrite){str(target), url->authority,
                           LIST(passage->route->header, "Accept-Encoding: identity")});
    take_body(passage, request);
    dial(passage, &url->host, url->secure, proxy_for(passage, url->secure));
}

/* Some clients send even a route's requests to the proxy. */
static const Route *route_at(const Host *host) {
    VEC_EACH (route, &egress.routes)
        if (route->port == host->port && streq(host->name, "127.0.0.1"))
            return route;
    return NULL;
}

static void take_request(Passage *passage) {
    Request request;
    Error error;
    const RequestForm form = request_parse(&request, buf_str(&passage->in), &error);
    if (form == REQUEST_INCOMPLETE)
        return;
    const bool names_host = form == REQUEST_CONNECT || form == REQUEST_ABSOLUTE;
    const Route *named = names_host ? route_at(&request.url.host) : NULL;
    if (form == REQUEST_BAD ||
        (passage->route ? names_host && named != passage->route : !names_host)) {
        AUTO_FREE char *reason = xprintf("Postern cannot use this request: %s.",
                                         form == REQUEST_BAD ? error.text
                                         : names_host        ? "a credentials route is not a proxy"
                                                      : "a request to a proxy needs a whole URL");
        fail(passage, 400, reason);
    } else if (named && form == REQUEST_CONNECT) {
        passage->route = named;
        buf_consume(&passage->in, request.head_bytes);
        send(passage->inside, TUNNEL_OPEN, strlen(TUNNEL_OPEN), 0);
        event_active(passage->readable, EV_READ, 0);
    } else if (named || passage->route) {
        passage->route = named ? named : passage->route;
        follow_route(passage, &request);
    } else {
        passage->way = form == REQUEST_CONNECT ? WAY_CONNECT : WAY_HTTP;
        passage->host = request.url.host;
        if (!admit(passage))
            return;
        if (form == REQUEST_ABSOLUTE) {
            forward(passage, &request);
            return;
        }
        take_body(passage, &request);
        dial(passage, &passage->host, false, proxy_for(passage, true));
    }
}

static void on_readable(evutil_socket_t inside, short what, void *context) {
    Passage *passage = context;
    const ssize_t got = recv(inside, buf_reserve(&passage->in, READ_BYTES), READ_BYTES, 0);
    /* libevent's clock is coarse, so its timeout can come just before the deadline. */
    const bool late = (what & EV_TIMEOUT) || clock_ms() >= passage->deadline_ms;
    if (got == 0 || (got < 0 && errno != EAGAIN) || late) {
        hand_over(passage, NULL, (Str){0});
        return;
    }
    buf_resize(&passage->in, passage->in.len + (size_t)MAX(got, 0));
    take_request(passage);
}

void passage_start(int inside, const Route *route, const Host *host) {
    Passage *passage = NEW(Passage);
    *passage = (Passage){
        .inside = inside,
        .readable = must(event_new(loop(), inside, EV_READ | EV_PERSIST, on_readable, passage)),
        .deadline_ms = clock_ms() + HEAD_SECONDS * 1000ULL,
        .more_up = BODY_UNTIL_CLOSE,
        .route = route};
    TAILQ_INSERT_TAIL(&passages, passage, entry);
    if (!host) {
        event_add(passage->readable, &(struct timeval){.tv_sec = HEAD_SECONDS});
        return;
    }
    passage->way = WAY_TCP;
    passage->host = *host;
    /* Outside a sandbox, too, only the web goes through the user's proxy. */
    const bool web = host->port == 443 || host->port == 80;
    if (admit(passage))
        dial(passage, host, false, web ? proxy_for(passage, host->port == 443) : NULL);
}

void passages_abandon(void) {
    const Passage *passage;
    TAILQ_FOREACH (passage, &passages, entry)
        if (passage->dial)
            record(passage, true, NULL, "The sandbox ended before the connection was made.");
}
