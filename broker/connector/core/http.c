#include "broker/connector/core/http.h"

#include "broker/connector/core/multi.h"
#include "broker/connector/core/trust.h"
#include "broker/connector/core/url.h"
#include "protocol/base/clock.h"

#include <strings.h>

#define MAX_KEPT_CONNECTIONS 64L
/* Many servers close a connection after 5 idle seconds. A request that meets that moment would
 * have an unknown outcome. */
#define MAX_IDLE_S 3L
#define MAX_REDIRECTS 5
#define MAX_HEADER_BYTES (256 * KIB) /* each way */

struct HttpClient {
    Multi multi;
    TrustedCas *trust;
    HttpPeer peer;
    /* With bytes to hand over. That waits, since no callback of libcurl's may call libcurl. */
    TAILQ_HEAD(, HttpRequest) streaming;
};

struct HttpRequest {
    TAILQ_ENTRY(HttpRequest) entry;
    HttpClient *client;
    CURL *easy;
    struct curl_slist *headers;
    HttpAsk ask;     /* but for what it points to */
    Timer *deadline; /* libcurl's own would fire without a look at what has arrived */
    char *url;
    Buf answer, session, challenge;
    size_t header_bytes;
    unsigned redirects;
    bool is_get, sent, resent, too_long, has_events, listed;
    char problem[CURL_ERROR_SIZE];
};

bool http_setup(Error *error) {
    /* trust.c hands certificates to libcurl's TLS library. */
    if (curl_global_sslset(CURLSSLBACKEND_OPENSSL, NULL, NULL) != CURLSSLSET_OK)
        return error_set(error, "this libcurl is not built with OpenSSL");
    return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
           error_set(error, "cannot start libcurl");
}

void http_cancel(HttpRequest *request) {
    if (!request)
        return;
    if (request->listed)
        TAILQ_REMOVE(&request->client->streaming, request, entry);
    curl_multi_remove_handle(request->client->multi.handle, request->easy);
    curl_easy_cleanup(request->easy);
    timer_free(request->deadline);
    curl_slist_free_all(request->headers);
    buf_clear(&request->answer);
    buf_clear(&request->session);
    buf_clear(&request->challenge);
    free(request->url);
    free(request);
}

static HttpAnswer answer_so_far(const HttpRequest *request) {
    HttpAnswer answer = {.sent = request->sent,
                         .too_long = request->too_long,
                         .session = buf_text(&request->session),
                         .challenge = buf_text(&request->challenge),
                         .body = buf_str(&request->answer)};
    curl_off_t seconds = 0;
    curl_easy_getinfo(request->easy, CURLINFO_RESPONSE_CODE, &answer.status);
    curl_easy_getinfo(request->easy, CURLINFO_RETRY_AFTER, &seconds);
    answer.retry_after = (uint64_t)MAX(seconds, 0);
    return answer;
}

static bool follow(HttpRequest *request, long status) {
    char *location = NULL;
    curl_easy_getinfo(request->easy, CURLINFO_REDIRECT_URL, &location);
    if (!request->ask.follow || !location || !url_same_origin(location, request->url) ||
        !(request->is_get || status == 307 || status == 308) ||
        ++request->redirects > MAX_REDIRECTS)
        return false;
    free(request->url);
    request->url = xstrdup(location);
    request->sent = false;
    buf_clear(&request->answer);
    buf_clear(&request->session);
    buf_clear(&request->challenge);
    curl_multi_remove_handle(request->client->multi.handle, request->easy);
    return curl_easy_setopt(request->easy, CURLOPT_URL, request->url) == CURLE_OK &&
           curl_multi_add_handle(request->client->multi.handle, request->easy) == CURLM_OK;
}

static void finish(HttpRequest *request, CURLcode result) {
    Error excess;
    HttpAnswer answer = answer_so_far(request);
    if (result == CURLE_OK && follow(request, answer.status))
        return;
    answer.body = result == CURLE_OK ? buf_str(&request->answer) : (Str){0};
    if (result != CURLE_OK) {
        if (request->too_long)
            error_set(&excess, "the answer is longer than %zu bytes",
                      request->ask.max_answer_bytes);
        else
            error_set(&excess, "the answer's headers are over %zu KiB", MAX_HEADER_BYTES / KIB);
        answer.status = 0;
        answer.connect_timed_out = result == CURLE_OPERATION_TIMEDOUT && !request->sent;
        answer.problem = request->too_long || request->header_bytes > MAX_HEADER_BYTES ? excess.text
                         : request->resent ? "the connection closed without an answer"
                         : result == CURLE_SSL_CACERT_BADFILE
                             ? trust_problem(request->client->trust)
                         : request->problem[0] ? request->problem
                                               : curl_easy_strerror(result);
    }
    request->ask.done(request->ask.context, &answer);
    http_cancel(request);
}

static void on_deadline(void *request) {
    finish(request, CURLE_OPERATION_TIMEDOUT);
}

static void after_turn(void *context) {
    HttpClient *client = context;
    int count;
    for (HttpRequest *request; (request = TAILQ_FIRST(&client->streaming));) {
        HttpAnswer part = answer_so_far(request);
        SCOPED(Buf) bytes UNUSED = request->answer;
        request->answer = (Buf){0};
        request->listed = false;
        TAILQ_REMOVE(&client->streaming, request, entry);
        request->ask.stream(request->ask.context, &part);
    }
    for (const CURLMsg *message; (message = curl_multi_info_read(client->multi.handle, &count));) {
        char *request;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &request);
        finish((HttpRequest *)request, message->data.result);
    }
}

HttpClient *http_client_new(List environment) {
    HttpClient *client = NEW(HttpClient);
    multi_init(&client->multi, after_turn, client);
    TAILQ_INIT(&client->streaming);
    client->trust = trust_new(environment);
    if (list_value(environment, "HTTP_PROXY"))
        setenv("http_proxy", list_value(environment, "HTTP_PROXY"), true);
    /* libcurl reads these itself. No other is set: SSLKEYLOGFILE would give the traffic away. */
    LIST_EACH (name, LIST("http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                          "no_proxy", "NO_PROXY"))
        if (list_value(environment, name))
            setenv(name, list_value(environment, name), true);
    curl_multi_setopt(client->multi.handle, CURLMOPT_MAXCONNECTS, MAX_KEPT_CONNECTIONS);
    return client;
}

void http_client_set_peer(HttpClient *client, HttpPeer peer) {
    client->peer = peer;
    trust_set_bundle(client->trust, peer.ca, peer.ca_files);
}

void http_client_ca_paths(const HttpClient *client, Strings *paths) {
    trust_add_paths(client->trust, paths);
}

static bool header_value(Str line, const char *name, Str *value) {
    size_t skip = strlen(name);
    if (line.len < skip || strncasecmp(line.data, name, skip) != 0)
        return false;
    while (skip < line.len && strchr(" \t", line.data[skip]))
        skip++;
    while (line.len > skip && strchr(" \t\r\n", line.data[line.len - 1]))
        line.len--;
    *value = (Str){line.data + skip, line.len - skip};
    return true;
}

static void note_streaming(HttpRequest *request) {
    if (request->has_events && !request->listed) {
        request->listed = true;
        TAILQ_INSERT_TAIL(&request->client->streaming, request, entry);
    }
}

static size_t on_header(char *bytes, size_t size, size_t count, void *context) {
    HttpRequest *request = context;
    Str line = {bytes, size * count}, value;
    long status = 0;
    request->header_bytes += line.len;
    curl_easy_getinfo(request->easy, CURLINFO_RESPONSE_CODE, &status);
    if (header_value(line, "Content-Type:", &value)) {
        request->has_events = request->ask.stream && status == 200 &&
                              header_value(value, "text/event-stream", &value);
    } else if (header_value(line, "Mcp-Session-Id:", &value)) {
        buf_clear(&request->session);
        buf_put(&request->session, value);
    } else if (header_value(line, "WWW-Authenticate:", &value)) {
        buf_put(&request->challenge, value);
        buf_putc(&request->challenge, ',');
    } else if (line.len <= strlen("\r\n")) {
        note_streaming(request);
    }
    return request->header_bytes > MAX_HEADER_BYTES ? 0 : line.len;
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context) {
    HttpRequest *request = context;
    request->too_long =
        !request->has_events && size * count > request->ask.max_answer_bytes - request->answer.len;
    if (request->too_long)
        return 0;
    buf_put(&request->answer, (Str){bytes, size * count});
    note_streaming(request);
    return size * count;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's */
static int before_sending(void *context, char *peer UNUSED, char *local UNUSED,
                          int peer_port UNUSED, int local_port UNUSED) {
    HttpRequest *request = context;
    request->resent = request->sent && request->ask.once;
    request->sent = true;
    return request->resent ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static unsigned set_pem(CURL *easy, CURLoption option, const char *text) {
    struct curl_blob blob = {(void *)text, str(text).len, CURL_BLOB_NOCOPY};
    return text ? curl_easy_setopt(easy, option, &blob) : CURLE_OK;
}

unsigned http_set_trust(const HttpClient *client, CURL *easy) {
    return trust_apply(client->trust, easy);
}

static unsigned set_route(const HttpClient *client, CURL *easy, const char *url) {
    const HttpPeer *peer = &client->peer;
    unsigned failed = http_set_trust(client, easy);
    failed |= curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
                               (long)MIN(peer->connect_ms, INT32_MAX / 2));
    if (peer->cert && url_same_origin(url, peer->url))
        failed |= set_pem(easy, CURLOPT_SSLCERT_BLOB, peer->cert) |
                  set_pem(easy, CURLOPT_SSLKEY_BLOB, peer->key ? peer->key : peer->cert);
    if (peer->proxy)
        failed |= curl_easy_setopt(easy, CURLOPT_PROXY, peer->proxy) |
                  curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    /* A proxy has no business seeing a local server's key. */
    else if (!(peer->url && url_is_https(url)) && url_is_loopback(url))
        failed |= curl_easy_setopt(easy, CURLOPT_PROXY, "");
    return failed;
}

static bool set_options(HttpRequest *request, const HttpAsk *ask) {
    CURL *easy = request->easy;
    unsigned failed = curl_easy_setopt(easy, CURLOPT_URL, ask->url);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    failed |= curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    failed |= curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    /* HTTP/2 servers retire connections in the ordinary way of things, and libcurl does not tell
     * the requests that this turned away from those that were lost. */
    failed |= curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    failed |= curl_easy_setopt(easy, CURLOPT_USERAGENT, "postern/" POSTERN_VERSION);
    failed |= curl_easy_setopt(easy, CURLOPT_HTTPHEADER, request->headers);
    if (streq(ask->method, "POST")) {
        failed |= curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long)ask->body.len);
        failed |=
            curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, ask->body.len ? ask->body.data : "");
    } else {
        failed |= curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, ask->method);
    }
    if (ask->once)
        failed |= curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, MAX_IDLE_S);
    failed |= curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    failed |= curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    failed |= curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    failed |= curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_sending);
    failed |= curl_easy_setopt(easy, CURLOPT_PREREQDATA, request);
    failed |= curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    failed |= curl_easy_setopt(easy, CURLOPT_HEADERDATA, request);
    failed |= curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_bytes);
    failed |= curl_easy_setopt(easy, CURLOPT_WRITEDATA, request);
    failed |= curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, request->problem);
    failed |= curl_easy_setopt(easy, CURLOPT_PRIVATE, request);
    return !(failed | set_route(request->client, easy, ask->url));
}

/* libcurl would give up on long ones only once they count as sent. */
static bool check_headers(List headers, Error *error) {
    size_t bytes = 0;
    LIST_EACH (header, headers) {
        if (strpbrk(header, "\r\n"))
            return error_set(error, "a header, perhaps the key, has a line break in it");
        bytes += strlen(header);
    }
    return bytes <= MAX_HEADER_BYTES ||
           error_set(error, "the request's headers would be over %zu KiB", MAX_HEADER_BYTES / KIB);
}

HttpRequest *http_send(HttpClient *client, const HttpAsk *ask, Error *error) {
    if (!check_headers(ask->headers, error))
        return NULL;
    HttpRequest *request = NEW(HttpRequest);
    *request = (HttpRequest){.client = client,
                             .easy = must(curl_easy_init()),
                             .ask = *ask,
                             .url = xstrdup(ask->url),
                             .deadline = timer_new(on_deadline, request),
                             .is_get = streq(ask->method, "GET")};
    if (ask->timeout_ms)
        timer_start(request->deadline, ask->timeout_ms);
    /* Waiting for a "100 Continue" that many servers never send costs a second. */
    request->headers = must(curl_slist_append(NULL, "Expect:"));
    LIST_EACH (header, ask->headers)
        request->headers = must(curl_slist_append(request->headers, header));
    if (set_options(request, ask) &&
        curl_multi_add_handle(client->multi.handle, request->easy) == CURLM_OK)
        return request;
    http_cancel(request);
    error_set(error, "libcurl refused the request's settings");
    return NULL;
}
