/* The audit log's health, as every process names it. auditd owns it: see auditd/health.h. */
#pragma once

#include "protocol/runtime/base.h"

/* From the mildest to the gravest. Of several that hold at once, the gravest is reported. */
typedef enum HealthState {
    HEALTH_OK,
    HEALTH_CLOCK,      /* the clock has jumped */
    HEALTH_DAMAGED,    /* a file, or a record in it, is not as it was written */
    HEALTH_SLOW,       /* records wait too long for the disk, or for auditd */
    HEALTH_FULL,       /* the disk or a quota has no room */
    HEALTH_DELETED,    /* a file of the store was deleted or replaced */
    HEALTH_WRONG_KEY,  /* the signing key is not the log's */
    HEALTH_UNWRITABLE, /* for any other reason */
    HEALTH_STATES
} HealthState;

/* As `status --json` spells it. */
const char *health_state_name(HealthState state);
