/* Decisions on their way to the audit log. A flood of them is counted, and none is dropped. */
#pragma once

#include "protocol/ipc/link.h"

void tally_add(Link *supervisor, Message_egress_decided decided);

/* The bytes of one connection that was made. Whoever carries them counts them here. */
typedef struct Traffic {
    TAILQ_ENTRY(Traffic) entry;
    Message_egress_ended ended;
    Strings texts; /* what that points to */
} Traffic;

/* Takes the place of tally_add(). */
Traffic *traffic_begin(Link *supervisor, Message_egress_decided decided);
/* Reports and frees it. Accepts NULL. */
void traffic_end(Traffic *traffic);
/* For the connector's last act. */
void traffic_end_all(void);
/* Sends the counts now. */
void tally_flush(void *supervisor);
