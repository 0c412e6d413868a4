/*
 * The one health state of the store. Each part of auditd reports what it finds under its own
 * HealthCheck, and the gravest finding is what senders, `status`, `doctor` and `stop` are told.
 */
#pragma once

#include "protocol/ipc/health.h"

typedef enum HealthCheck {
    /* A finding of these two stops calls. */
    CHECK_COMMIT, /* records cannot be stored */
    CHECK_KEY,    /* the next auditd could not store them */

    CHECK_RETENTION, /* pruning has stopped */
    CHECK_INDEX,     /* indexing has */
    CHECK_STATE,     /* state.db */
    CHECK_CLOCK,
    CHECK_FILES, /* some were lost, and the store has been opened anew */
    HEALTH_CHECKS
} HealthCheck;

/* Replaces the check's earlier finding, and logs it if it is new. Both texts are copied. */
void health_report(HealthCheck check, HealthState state, const char *problem, const char *remedy);
void health_clear(HealthCheck check);

/* Reports a failure to open or write the store, with the state and the remedy that fit it. */
void health_report_failure(HealthCheck check, const Error *failure);

/* The gravest finding of those that stop calls, else of the others. */
Health health_current(void);
/* `changed` runs from inside each report or clearing that changes a finding. */
void health_watch(void (*changed)(void *context), void *context);
