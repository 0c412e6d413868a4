#include "broker/connector/core/multi.h"

#include "protocol/base/clock.h"

static void drive(Multi *multi, curl_socket_t socket, int events) {
    int count;
    curl_multi_socket_action(multi->handle, socket, events, &count);
    multi->after(multi->context);
}

static void on_ready(evutil_socket_t socket, short what, void *multi) {
    drive(multi, socket,
          (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(void *multi) {
    drive(multi, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy UNUSED, curl_socket_t socket, int what, void *context,
                        void *earlier) {
    Multi *multi = context;
    struct event *event = NULL;
    if (earlier)
        event_free(earlier);
    if (what != CURL_POLL_REMOVE) {
        short events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        event = must(event_new(loop(), socket, events | EV_PERSIST, on_ready, multi));
        event_add(event, NULL);
    }
    curl_multi_assign(multi->handle, socket, event);
    return 0;
}

static int set_timer(CURLM *handle UNUSED, long ms, void *context) {
    Multi *multi = context;
    if (ms < 0)
        timer_stop(multi->timer);
    else if (ms == 0) /* asked again and again while a server keeps sending */
        timer_yield(multi->timer);
    else
        timer_start(multi->timer, (uint64_t)ms);
    return 0;
}

void multi_init(Multi *multi, void (*after)(void *context), void *context) {
    *multi = (Multi){must(curl_multi_init()), timer_new(on_timer, multi), after, context};
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERDATA, multi);
}

void multi_clear(Multi *multi) {
    curl_multi_cleanup(multi->handle);
    timer_free(multi->timer);
}
