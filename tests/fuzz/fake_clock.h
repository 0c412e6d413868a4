/* A clock that moves only when the target says so, and a log that goes nowhere. CMakeLists.txt has
 * the linker send the product's calls here. */
#pragma once

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "tests/fuzz/fuzz.h"

#define WRAP(Result, name, ...)                                                                    \
    Result __real_##name(__VA_ARGS__);                                                             \
    Result __wrap_##name(__VA_ARGS__);                                                             \
    Result __wrap_##name(__VA_ARGS__)

#define NEVER_MS ((uint64_t)1 << 36)

typedef struct Alarm {
    Timer *timer;
    uint64_t due_ms;
} Alarm;

static VEC(Alarm) alarms;
static uint64_t now_ms;

PRINTF(1, 2) void __wrap_log_line(const char *format, ...);
void __wrap_log_line(const char *format, ...) {
    SCOPED(Buf) line = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&line, format, args);
    va_end(args);
}

WRAP(uint64_t, clock_ms, void) {
    return now_ms;
}

static void alarm_forget(const Timer *timer) {
    for (size_t i = alarms.count; i-- > 0;)
        if (alarms.data[i].timer == timer)
            vec_remove(&alarms, i);
}

WRAP(void, timer_start, Timer *timer, uint64_t ms) {
    alarm_forget(timer);
    if (ms)
        vec_push(&alarms, (Alarm){timer, now_ms + ms});
    __real_timer_start(timer, ms ? NEVER_MS : 0);
}

WRAP(void, timer_free, Timer *timer) {
    alarm_forget(timer);
    __real_timer_free(timer);
}

/* Moves the clock to the next timer, unless that is due after `until_ms`. The loop then runs it. */
static bool alarm_ring(uint64_t until_ms) {
    const Alarm *next = NULL;
    VEC_EACH (alarm, &alarms)
        if (timer_running(alarm->timer) && (!next || alarm->due_ms < next->due_ms))
            next = alarm;
    if (!next || next->due_ms > until_ms)
        return false;
    now_ms = next->due_ms;
    __wrap_timer_start(next->timer, 0);
    return true;
}
