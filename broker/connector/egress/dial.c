#include "broker/connector/egress/dial.h"

#include "broker/connector/core/multi.h"
#include "protocol/base/clock.h"

#include <errno.h>
#include <sys/socket.h>

#define CONNECT_MS 30000L

struct Dial {
    DialAsk ask;
    Multi multi; /* its own, since libcurl closes the idle connections of a shared one */
    CURL *easy;
    bool failed;
    char problem[CURL_ERROR_SIZE];
};

static void after_turn(void *context) {
    Dial *dial = context;
    const CURLMsg *message = curl_multi_info_read(dial->multi.handle, &(int){0});
    if (!message && !dial->failed)
        return;
    const CURLcode result = message ? message->data.result : CURLE_FAILED_INIT;
    dial->ask.done(dial->ask.context, result == CURLE_OK ? NULL
                                      : dial->problem[0] ? dial->problem
                                                         : curl_easy_strerror(result));
}

static curl_socket_t open_socket(void *context, curlsocktype purpose UNUSED,
                                 struct curl_sockaddr *to) {
    const Dial *dial = context;
    const Host address = host_of_address(&to->addr);
    if (dial->ask.check && !dial->ask.check(dial->ask.context, &address))
        return CURL_SOCKET_BAD;
    return socket(to->family, to->socktype, to->protocol);
}

Dial *dial_new(const HttpClient *client, const DialAsk *ask) {
    AUTO_FREE char *host = host_text(ask->host);
    AUTO_FREE char *url = xprintf("http%s://%s", ask->secure ? "s" : "", host);
    Dial *dial = NEW(Dial);
    CURL *easy = must(curl_easy_init());
    *dial = (Dial){.ask = *ask, .easy = easy};
    multi_init(&dial->multi, after_turn, dial);
    unsigned failed = http_set_trust(client, easy);
    failed |= curl_easy_setopt(easy, CURLOPT_URL, url);
    failed |= curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
    failed |= curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    failed |= curl_easy_setopt(easy, CURLOPT_PROXY, ask->tunnel ? ask->tunnel : "");
    failed |= curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    failed |= curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, ask->tunnel ? 1L : 0L);
    failed |= curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_MS);
    failed |= curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    failed |= curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    failed |= curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    failed |= curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, dial);
    failed |= curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, dial->problem);
    dial->failed = failed || curl_multi_add_handle(dial->multi.handle, easy) != CURLM_OK;
    timer_start(dial->multi.timer, 0);
    return dial;
}

void dial_free(Dial *dial) {
    if (!dial)
        return;
    curl_multi_remove_handle(dial->multi.handle, dial->easy);
    curl_easy_cleanup(dial->easy);
    multi_clear(&dial->multi);
    free(dial);
}

static ssize_t outcome(CURLcode result, size_t count) {
    errno = result == CURLE_AGAIN ? EAGAIN : EIO;
    return result == CURLE_OK ? (ssize_t)count : -1;
}

ssize_t dial_read(Dial *dial, char *bytes, size_t max) {
    size_t count = 0;
    const CURLcode result = curl_easy_recv(dial->easy, bytes, max, &count);
    return outcome(result, count);
}

ssize_t dial_write(Dial *dial, Str bytes) {
    size_t count = 0;
    const CURLcode result = curl_easy_send(dial->easy, bytes.data, bytes.len, &count);
    return outcome(result, count);
}

int dial_socket(const Dial *dial) {
    curl_socket_t socket = CURL_SOCKET_BAD;
    curl_easy_getinfo(dial->easy, CURLINFO_ACTIVESOCKET, &socket);
    return socket;
}

const char *dial_address(const Dial *dial) {
    char *address = NULL;
    curl_easy_getinfo(dial->easy, CURLINFO_PRIMARY_IP, &address);
    return address;
}
