/*
 * The clock by which stored things grow old.
 *
 * The machine's clock may be wrong, and a start with it 100 days ahead looks just like a start
 * after 100 days switched off. Only the time for which auditd itself has run is certain. So this
 * clock runs with auditd, and whatever the machine's clock has gained besides is its `lead`, which
 * counts only once it has lasted: for a hundredth of its length, in running time. A lead that was
 * seen to appear while auditd ran must last a week. If the machine's clock comes back first,
 * nothing has aged. This clock never goes back: it takes a lasting step backwards into `offset`.
 *
 * All is in milliseconds, on the scale of 1970 unless the machine's clock once stepped back.
 */
#pragma once

#include "protocol/base/base.h"

typedef struct AgeClock {
    int64_t now;
    int64_t offset;  /* from the machine's clock to this one, as far as that is settled */
    int64_t lead;    /* what is not settled; negative if the machine's clock is behind */
    int64_t pending; /* the part of `lead` that has lasted for `held` */
    int64_t held;
    bool stepped;       /* `pending` appeared while auditd ran */
    bool stepped_since; /* and so did some of the rest */
} AgeClock;

/* What happened since the clock last advanced. */
typedef struct ClockReading {
    int64_t wall;  /* the machine's clock */
    int64_t ran;   /* running time */
    int64_t slept; /* time for which the machine was suspended */
    bool is_start; /* of auditd, so any time may have passed */
} ClockReading;

void age_clock_advance(AgeClock *clock, ClockReading reading);
/* The latest that it may be. A life that starts now is counted from this, and ends by `now`. */
int64_t age_clock_latest(const AgeClock *clock);
