#include "protocol/base/clock.h"

#include <event2/event_struct.h>
#include <stdio.h>
#include <time.h>

/* A timer that is this late shows that the process was not running. */
#define STALL_MS 250
#define MAX_CATCH_UP_MS 1000
/* Shorter timers pace work, and give up on nothing. */
#define MIN_DEADLINE_MS 100

struct Timer {
    struct event event;
    void (*fire)(void *context);
    void *context;
    uint64_t due_ms; /* 0 once it may fire */
    bool is_deadline;
};

static uint64_t caught_up_ms; /* when the last stall has been made up for */

static uint64_t read_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint64_t clock_us(void) {
    return read_us(CLOCK_MONOTONIC);
}

uint64_t clock_ms(void) {
    return clock_us() / 1000;
}

uint64_t clock_wall_ms(void) {
    return read_us(CLOCK_REALTIME) / 1000;
}

Timestamp timestamp_format(uint64_t wall_ms) {
    static _Thread_local struct {
        uint64_t wall_ms;
        Timestamp stamp;
    } last; /* a busy log has many records in each millisecond */
    if (last.stamp.text[0] && last.wall_ms == wall_ms)
        return last.stamp;
    char *text = last.stamp.text;
    struct tm utc = {0};
    gmtime_r(&(time_t){(time_t)(wall_ms / 1000)}, &utc);
    size_t used = strftime(text, sizeof(Timestamp), "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(text + used, sizeof(Timestamp) - used, ".%03uZ", (unsigned)(wall_ms % 1000));
    last.wall_ms = wall_ms;
    return last.stamp;
}

struct event_base *loop(void) {
    static struct event_base *base;
    if (!base) {
        struct event_config *config = must(event_config_new());
        event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
                                          EVENT_BASE_FLAG_NO_CACHE_TIME);
        base = must(event_base_new_with_config(config));
        event_config_free(config);
    }
    return base;
}

static void timer_add(Timer *timer, uint64_t ms) {
    event_add(&timer->event, &(struct timeval){(time_t)(ms / 1000), (long)(ms % 1000) * 1000});
}

/* After SIGCONT epoll returns EINTR and no events, and libevent goes straight to its timers. */
static void timer_fire(evutil_socket_t fd UNUSED, short what UNUSED, void *argument) {
    Timer *timer = argument;
    if (!timer->due_ms) {
        timer->fire(timer->context);
        return;
    }
    const uint64_t now = clock_ms(), late = now - MIN(now, timer->due_ms);
    if (late >= STALL_MS)
        caught_up_ms = MAX(caught_up_ms, now + MIN(late, MAX_CATCH_UP_MS));
    timer->due_ms = 0;
    timer_add(timer, timer->is_deadline && caught_up_ms > now ? caught_up_ms - now : 0);
}

Timer *timer_new(void (*fire)(void *context), void *context) {
    Timer *timer = NEW(Timer);
    timer->fire = fire;
    timer->context = context;
    evtimer_assign(&timer->event, loop(), timer_fire, timer);
    return timer;
}

void timer_free(Timer *timer) {
    if (timer)
        timer_stop(timer);
    free(timer);
}

void timer_start(Timer *timer, uint64_t ms) {
    timer_stop(timer);
    timer->due_ms = ms ? clock_ms() + ms : 0;
    timer->is_deadline = ms >= MIN_DEADLINE_MS;
    if (ms == 0)
        event_active(&timer->event, EV_TIMEOUT, 0);
    else
        timer_add(timer, ms);
}

void timer_yield(Timer *timer) {
    timer_stop(timer);
    timer->due_ms = 0;
    timer_add(timer, 0);
}

void timer_stop(Timer *timer) {
    evtimer_del(&timer->event);
}

bool timer_running(const Timer *timer) {
    return evtimer_pending(&timer->event, NULL);
}
