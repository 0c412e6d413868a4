#include "auditd/store/age_clock.h"

#include "protocol/base/time_parse.h"

/* A lead this small is a restart or a correction of drift, and counts at once. */
#define SLACK_MS 10000
#define LEAD_PER_WAIT 100
#define STEP_MS 60000
#define STEP_WAIT_MS (7 * DAY_MS)
/* auditd reads the clock at least hourly. More than this is a jump of the monotonic clock. */
#define MAX_RAN_MS (DAY_MS / 12)

int64_t age_clock_latest(const AgeClock *clock) {
    return clock->now + MAX(clock->lead, 0);
}

/* The running time until the pending lead counts. */
static int64_t wait_left(const AgeClock *clock) {
    if (clock->pending < 0)
        return MIN(-clock->pending / LEAD_PER_WAIT, DAY_MS) - clock->held;
    return MAX(clock->pending / LEAD_PER_WAIT, clock->stepped ? STEP_WAIT_MS : 0) - clock->held;
}

static void settle(AgeClock *clock, int64_t part) {
    if (part > 0)
        clock->now += part;
    else
        clock->offset -= part;
    clock->lead -= part;
    clock->pending = clock->lead;
    clock->held = 0;
    clock->stepped = clock->stepped_since;
    clock->stepped_since = false;
}

void age_clock_advance(AgeClock *clock, ClockReading reading) {
    int64_t ran = MIN(reading.ran, MAX_RAN_MS), before = clock->lead;
    clock->now += ran;
    /* A clock that returns from a step backwards has gained nothing. */
    if (llabs(reading.wall - clock->now) < llabs(reading.wall + clock->offset - clock->now))
        clock->offset = 0;
    int64_t lead = clock->lead = reading.wall + clock->offset - clock->now;
    if (lead > -SLACK_MS && lead < SLACK_MS) {
        clock->pending = clock->held = 0;
        clock->stepped = clock->stepped_since = false;
        if (lead > 0)
            settle(clock, lead);
        return;
    }
    bool steps = !reading.is_start && lead - llabs(before) > reading.slept + STEP_MS;
    if (clock->pending == 0 || (lead > 0) != (clock->pending > 0) || (steps && !clock->stepped)) {
        clock->pending = lead;
        clock->held = 0;
        clock->stepped = steps;
        clock->stepped_since = false;
    } else {
        clock->pending = lead > 0 ? MIN(clock->pending, lead) : MAX(clock->pending, lead);
        clock->held += ran;
        clock->stepped_since |= steps;
    }
    if (wait_left(clock) <= 0)
        settle(clock, clock->pending);
}
