/* The audit log's health, as every process names it. auditd owns it: see auditd/store/health.h. */
#pragma once

#include "protocol/ipc/message.h"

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

/* The record which says that others are missing before it, or may be. */
#define GAP_EVENT "gap"

/* With this argument postern-auditd changes nothing, and sends one store_health on its stdout. A
 * second argument has it try the signing key too. */
#define HEALTH_EXAMINE "--examine"

typedef struct Health {
    HealthState state;
    bool recording; /* if not, no call may start */
    Error problem;  /* what is wrong */
    Error remedy;   /* what a person can do about it */
} Health;

/* What any process concludes when auditd leaves it waiting. */
extern const Health health_unanswered;

/* False if the message names no state. */
bool health_read(Health *health, const Message_store_health *message);
/* The message points into `health`. */
Message health_message(const Health *health);
/* The problem and then the remedy. */
Error health_words(const Health *health);

/* As `status --json` spells it. */
const char *health_state_name(HealthState state);
