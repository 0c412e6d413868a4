#include "supervisor/exporter/exporter.h"

#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/log.h"
#include "protocol/ipc/link.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <strings.h>

#define MAX_HEADER_BYTES (16 * KIB)
#define MAX_WAITING 64
#define IDLE_SECONDS 30
#define ACCEPT_AGAIN_US 100000
/* The least time from one answer to the next question. */
#define REST_MS 100
#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403
#define BEARER "Bearer "

typedef VEC(struct evhttp_request *) Scrapes;

typedef struct Exporter {
    Link *command;
    struct evhttp *http;
    bool has_token;
    Digest token;
    Scrapes asked, waiting; /* the next answer is for the first, who came before its question */
    Timer *rest;
} Exporter;

static void ask(void *context) {
    Exporter *exporter = context;
    if (exporter->asked.count || !exporter->waiting.count || timer_running(exporter->rest))
        return;
    exporter->asked = exporter->waiting;
    exporter->waiting = (Scrapes){0};
    link_send(exporter->command, scrape_wanted);
}

static void reply(struct evhttp_request *request, int status, Str text) {
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    evbuffer_add(evhttp_request_get_output_buffer(request), text.data, text.len);
    evhttp_send_reply(request, status, NULL, NULL);
}

/* Digests are compared, so the time that it takes tells nothing of the token. */
static bool has_token(const Exporter *exporter, const char *header) {
    return header && strncasecmp(header, BEARER, strlen(BEARER)) == 0 &&
           streq(digest_of(str(header + strlen(BEARER))).hex, exporter->token.hex);
}

/* A web page can point a name of its own at loopback, and then read what is served there. */
static bool names_no_site(const char *host) {
    struct in_addr address;
    return !host || host[0] == '[' || strcasecmp(host, "localhost") == 0 ||
           inet_pton(AF_INET, host, &address) == 1;
}

static void on_request(struct evhttp_request *request, void *context) {
    Exporter *exporter = context;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const char *given =
        evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
    if (exporter->has_token && !has_token(exporter, given)) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "WWW-Authenticate", "Bearer");
        reply(request, HTTP_UNAUTHORIZED, str("Send the token of --token-file.\n"));
    } else if (!exporter->has_token && !names_no_site(evhttp_request_get_host(request))) {
        reply(request, HTTP_FORBIDDEN, str("Use the address or localhost, or --token-file.\n"));
    } else if (!path || !streq(path, "/metrics")) {
        reply(request, HTTP_NOTFOUND, str("The metrics are at /metrics.\n"));
    } else if (exporter->waiting.count >= MAX_WAITING) {
        reply(request, HTTP_SERVUNAVAIL, str("Too many scrapes wait.\n"));
    } else {
        vec_push(&exporter->waiting, request);
        ask(exporter);
    }
}

static void accept_again(evutil_socket_t fd UNUSED, short what UNUSED, void *listener) {
    evconnlistener_enable(listener);
}

/* Out of descriptors, the socket stays readable; so then it is left alone for a moment. */
static void on_accept_error(struct evconnlistener *listener, void *context UNUSED) {
    evconnlistener_disable(listener);
    event_base_once(loop(), -1, EV_TIMEOUT, accept_again, listener,
                    &(struct timeval){0, ACCEPT_AGAIN_US});
}

static bool start(Exporter *exporter, Message_exporter_start *message) {
    struct evhttp *http = exporter->http = must(evhttp_new(loop()));
    exporter->has_token = message->token[0];
    exporter->token = digest_of(str(message->token));
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(http, 0);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_gencb(http, on_request, exporter);
    struct evhttp_bound_socket *bound =
        evhttp_accept_socket_with_handle(http, steal_fd(&message->listener));
    if (bound)
        evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), on_accept_error);
    return bound;
}

static bool on_message(void *context, Message *message) {
    Exporter *exporter = context;
    if (message->type == MESSAGE_exporter_start)
        return !exporter->http && start(exporter, &message->exporter_start);
    const Str text = message->scrape_answer.text;
    VEC_EACH (request, &exporter->asked)
        reply(*request, text.len ? HTTP_OK : HTTP_SERVUNAVAIL,
              text.len ? text : str("The supervisor gave no answer; see `postern status`.\n"));
    vec_clear(&exporter->asked);
    timer_start(exporter->rest, REST_MS);
    return true;
}

static void on_closed(void *context UNUSED, const char *fault) {
    if (fault)
        log_fatal("%s", fault);
    event_base_loopbreak(loop());
}

int exporter_run(int link) {
    static Exporter exporter;
    exporter.rest = timer_new(ask, &exporter);
    exporter.command =
        link_new(link, ROLE_EXPORTER, ROLE_CLI, &(LinkHandler){on_message, on_closed, &exporter});
    return event_base_dispatch(loop()) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
