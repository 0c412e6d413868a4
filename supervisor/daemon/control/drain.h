/*
 * How long a stop waits for records. Each broker and reviewer exits once auditd has confirmed all
 * of its own, and the supervisor's come last. They are waited for as long as confirmations come. If
 * none does, the stop gives up, says what was lost, and leaves the log with a gap.
 */
#pragma once

#include "supervisor/daemon/core/record.h"

/* Call every DRAIN_LOOK_MS during a stop. It may set `given_up`, and end those who wait. */
void drain_look(Supervisor *supervisor);
#define DRAIN_LOOK_MS 100
