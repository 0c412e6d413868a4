/*
 * The one health state of the store. Each part of auditd reports what it finds under its own
 * HealthCheck, and the gravest finding is what senders, `status`, `doctor` and `stop` are told.
 */
#pragma once

#include "protocol/ipc/health.h"

typedef enum HealthCheck {
    CHECK_COMMIT,    /* the only one whose finding stops calls: records cannot be stored */
    CHECK_RETENTION, /* pruning has stopped */
    CHECK_STATE,     /* state.db */
    CHECK_CLOCK,
    HEALTH_CHECKS
} HealthCheck;

typedef struct Finding {
    HealthState state;
    Error problem; /* what is wrong */
    Error remedy;  /* what a person can do about it */
} Finding;

/* Replaces the check's earlier finding, and logs it if it is new. Both texts are copied. */
void health_report(HealthCheck check, HealthState state, const char *problem, const char *remedy);
void health_clear(HealthCheck check);

/* CHECK_COMMIT's finding if it has one, else the gravest. Its state is HEALTH_OK if all is well. */
const Finding *health_current(void);
bool health_is_recording(void);
/* `changed` runs from inside each report or clearing that changes a finding. */
void health_watch(void (*changed)(void *context), void *context);
