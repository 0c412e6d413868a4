/* Every request passes here. */
#include "auditd/console/console.h"
#include "protocol/base/clock.h"

#include <event2/listener.h>

#define MAX_HEADER_BYTES (32 * KIB)
#define IDLE_SECONDS 30
#define ACCEPT_AGAIN_US 100000

/* With Trusted Types and no policy, the browser itself refuses to parse any text as markup. */
static const char *const headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    {"Cache-Control", "no-store"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
    {"X-Content-Type-Options", "nosniff"},
    {"X-Frame-Options", "DENY"},
};

typedef struct PageRoute {
    enum evhttp_cmd_type method;
    PageAccess pass;
    const char *path;
    void (*serve)(PageRequest *asked);
} PageRoute;

static const PageRoute routes[] = {
    {EVHTTP_REQ_GET, PASS_KEY, "/api/records", serve_records},
    {EVHTTP_REQ_GET, PASS_KEY, "/api/call", serve_call},
    {EVHTTP_REQ_GET, PASS_KEY, "/api/summary", serve_summary},
    {EVHTTP_REQ_GET, PASS_KEY, "/api/story", serve_story},
    {EVHTTP_REQ_GET, PASS_KEY, "/api/events", serve_events},
    {EVHTTP_REQ_POST, PASS_KEY, "/api/decide", serve_decide},
    {EVHTTP_REQ_POST, PASS_KEY, "/api/ask", serve_ask},
    {EVHTTP_REQ_POST, PASS_KEY, "/api/verify", serve_verify},
    {EVHTTP_REQ_POST, PASS_KEY, "/api/export", serve_export},
    /* A download can send no header, so it has a ticket from /api/export. */
    {EVHTTP_REQ_GET, PASS_COOKIE, "/download", serve_download},
};

static void route(PageRequest *asked, const char *path) {
    Request *request = asked->request;
    enum evhttp_cmd_type method = evhttp_request_get_command(request);
    for (const PageRoute *each = routes; each < routes + COUNT(routes); each++) {
        if (each->method == method && streq(each->path, path)) {
            if (gate_check_pass(request, each->pass))
                each->serve(asked);
            return;
        }
    }
    bool is_page = method == EVHTTP_REQ_GET && streq(path, "/");
    const char *key = is_page ? gate_exchange(request, parameter_text(asked, "token")) : NULL;
    if (!key && !gate_check_pass(request, PASS_COOKIE))
        return;
    if (is_page)
        files_serve_page(request, key ?: "");
    else
        files_serve(request, method == EVHTTP_REQ_GET && path[0] == '/' ? path + 1 : "");
}

static void on_request(Request *request, void *context UNUSED) {
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    PageRequest asked = {.request = request};
    for (size_t i = 0; i < COUNT(headers); i++)
        reply_add_header(request, headers[i][0], headers[i][1]);
    if (!gate_check_source(request))
        return;
    if (evhttp_parse_query_str(evhttp_uri_get_query(uri) ?: "", &asked.parameters) < 0)
        reply_problem(request, HTTP_BADREQUEST, "The address is malformed.");
    else
        route(&asked, evhttp_uri_get_path(uri) ?: "");
    evhttp_clear_headers(&asked.parameters);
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

bool routes_listen(int listener, Error *error) {
    struct evhttp *http = must(evhttp_new(loop()));
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
    evhttp_set_max_headers_size(http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(http, KIB);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_gencb(http, on_request, NULL);
    struct evhttp_bound_socket *bound = evhttp_accept_socket_with_handle(http, listener);
    if (!bound)
        return error_set(error, "cannot use the listener");
    evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), on_accept_error);
    return true;
}
