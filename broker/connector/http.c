#include "broker/connector/http.h"

#include "protocol/runtime/clock.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <strings.h>

struct HttpClient {
    CURLM *multi;
    Timer *timer;
    char *ca_file, *ca_folder;
};

struct HttpRequest {
    HttpClient *client;
    CURL *easy;
    struct curl_slist *headers;
    Buf answer;
    size_t most_answer_bytes;
    bool too_long;
    char problem[CURL_ERROR_SIZE];
    void (*done)(void *context, const HttpAnswer *answer);
    void *context;
};

bool http_setup(Error *error) {
    return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
           error_set(error, "cannot start libcurl");
}

void http_cancel(HttpRequest *request) {
    curl_multi_remove_handle(request->client->multi, request->easy);
    curl_easy_cleanup(request->easy);
    curl_slist_free_all(request->headers);
    buf_clear(&request->answer);
    free(request);
}

static void finish(HttpRequest *request, CURLcode result) {
    AUTO_FREE char *excess = NULL;
    HttpAnswer answer = {0};
    if (result == CURLE_OK) {
        curl_easy_getinfo(request->easy, CURLINFO_RESPONSE_CODE, &answer.status);
        answer.body = buf_str(&request->answer);
    } else if (request->too_long) {
        excess = xprintf("the answer is longer than %zu bytes", request->most_answer_bytes);
        answer.problem = excess;
    } else {
        answer.problem = request->problem[0] ? request->problem : curl_easy_strerror(result);
    }
    request->done(request->context, &answer);
    http_cancel(request);
}

static void drive(HttpClient *client, curl_socket_t socket, int events) {
    int count;
    curl_multi_socket_action(client->multi, socket, events, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
        char *request;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &request);
        finish((HttpRequest *)request, message->data.result);
    }
}

static void on_ready(evutil_socket_t socket, short what, void *client) {
    drive(client, socket,
          (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(void *client) {
    drive(client, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy UNUSED, curl_socket_t socket, int what, void *context,
                        void *earlier) {
    HttpClient *client = context;
    struct event *event = NULL;
    if (earlier)
        event_free(earlier);
    if (what != CURL_POLL_REMOVE) {
        short events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        event = must(event_new(loop(), socket, events | EV_PERSIST, on_ready, client));
        event_add(event, NULL);
    }
    curl_multi_assign(client->multi, socket, event);
    return 0;
}

static int set_timer(CURLM *multi UNUSED, long ms, void *context) {
    HttpClient *client = context;
    if (ms < 0)
        timer_stop(client->timer);
    else
        timer_start(client->timer, (uint64_t)ms);
    return 0;
}

static char *first_value(List environment, List names) {
    LIST_EACH (name, names) {
        const char *value = list_value(environment, name);
        if (value && value[0])
            return xstrdup(value);
    }
    return NULL;
}

HttpClient *http_client_new(List environment) {
    HttpClient *client = NEW(HttpClient);
    client->multi = must(curl_multi_init());
    client->timer = timer_new(on_timer, client);
    client->ca_file =
        first_value(environment, LIST("CURL_CA_BUNDLE", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"));
    client->ca_folder = first_value(environment, LIST("SSL_CERT_DIR"));
    /* libcurl reads these itself. No other is set: SSLKEYLOGFILE would give the traffic away. */
    LIST_EACH (name, LIST("http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                          "no_proxy", "NO_PROXY"))
        if (list_value(environment, name))
            setenv(name, list_value(environment, name), true);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    return client;
}

void http_client_ca_paths(const HttpClient *client, Strings *paths) {
    if (client->ca_file)
        strings_add(paths, client->ca_file);
    if (client->ca_folder)
        strings_add(paths, client->ca_folder);
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context) {
    HttpRequest *request = context;
    request->too_long = size * count > request->most_answer_bytes - request->answer.len;
    if (request->too_long)
        return 0;
    buf_put(&request->answer, (Str){bytes, size * count});
    return size * count;
}

/* A proxy's loopback is not ours, and it has no business seeing a local server's key. */
static bool is_loopback(const char *url) {
    CURLU *parsed = must(curl_url());
    char *host = NULL;
    struct in_addr address;
    bool loopback = curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
                    curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                    (strcasecmp(host, "localhost") == 0 || streq(host, "[::1]") ||
                     (inet_pton(AF_INET, host, &address) == 1 &&
                      ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET));
    curl_free(host);
    curl_url_cleanup(parsed);
    return loopback;
}

static bool set_options(HttpRequest *request, const HttpPost *post) {
    const HttpClient *client = request->client;
    CURL *easy = request->easy;
    unsigned failed = curl_easy_setopt(easy, CURLOPT_URL, post->url);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    failed |= curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    failed |= curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    failed |= curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    failed |= curl_easy_setopt(easy, CURLOPT_USERAGENT, "postern/" POSTERN_VERSION);
    failed |= curl_easy_setopt(easy, CURLOPT_HTTPHEADER, request->headers);
    failed |= curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long)post->body.len);
    failed |= curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, post->body.len ? post->body.at : "");
    failed |=
        curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)MAX(1, MIN(post->timeout_ms, INT32_MAX)));
    failed |= curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    failed |= curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_bytes);
    failed |= curl_easy_setopt(easy, CURLOPT_WRITEDATA, request);
    failed |= curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, request->problem);
    failed |= curl_easy_setopt(easy, CURLOPT_PRIVATE, request);
    if (client->ca_file)
        failed |= curl_easy_setopt(easy, CURLOPT_CAINFO, client->ca_file) |
                  curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, client->ca_file);
    if (client->ca_folder)
        failed |= curl_easy_setopt(easy, CURLOPT_CAPATH, client->ca_folder);
    if (is_loopback(post->url))
        failed |= curl_easy_setopt(easy, CURLOPT_PROXY, "");
    return !failed;
}

HttpRequest *http_post(HttpClient *client, const HttpPost *post, Error *error) {
    LIST_EACH (header, post->headers) {
        if (strpbrk(header, "\r\n")) {
            error_set(error, "a header, perhaps the key, has a line break in it");
            return NULL;
        }
    }
    HttpRequest *request = NEW(HttpRequest);
    *request =
        (HttpRequest){client, must(curl_easy_init()), .most_answer_bytes = post->most_answer_bytes,
                      .done = post->done, .context = post->context};
    /* Waiting for a "100 Continue" that many servers never send costs a second. */
    request->headers = must(curl_slist_append(NULL, "Expect:"));
    LIST_EACH (header, post->headers)
        request->headers = must(curl_slist_append(request->headers, header));
    if (set_options(request, post) &&
        curl_multi_add_handle(client->multi, request->easy) == CURLM_OK)
        return request;
    http_cancel(request);
    error_set(error, "libcurl refused the request's settings");
    return NULL;
}
