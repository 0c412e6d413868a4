/* Time, the event loop and its one-shot timers. */
#pragma once

#include "protocol/base/base.h"

#include <event2/event.h>

/* Microseconds on a clock that never goes back. */
uint64_t clock_us(void);
uint64_t clock_ms(void);
/* Milliseconds since 1970. */
uint64_t clock_wall_ms(void);

typedef struct Timestamp {
    char text[32];
} Timestamp;
/* As 2026-01-15T10:00:00.000Z. */
Timestamp timestamp_format(uint64_t wall_ms);

/* The process's one event loop, made on first use. */
struct event_base *loop(void);

typedef struct Timer Timer;
/* `fire` runs from the loop, and may free or restart its timer. */
Timer *timer_new(void (*fire)(void *context), void *context);
void timer_free(Timer *timer);
/* Starts or restarts it. With 0 it fires once the loop has served what is ready now.
 *
 * Otherwise input wins a race with it: the loop looks for input once more before it fires. And
 * after this process was stopped or starved, a timer of 100 ms or more waits up to a second longer,
 * since replies may have been stuck behind full pipes, or with peers that were stopped too. */
void timer_start(Timer *timer, uint64_t ms);
/* As with 0, but the loop first looks for new input. A timer that restarts itself with 0 keeps the
 * loop from ever looking. */
void timer_yield(Timer *timer);
void timer_stop(Timer *timer);
bool timer_running(const Timer *timer);
