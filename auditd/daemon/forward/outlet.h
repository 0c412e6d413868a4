/*
 * An outlet takes the log to one collector, through that collector's connector. The log itself is
 * the queue: an outlet holds one batch at most, and after any failure starts again from its cursor.
 */
#pragma once

#include "auditd/store/write_queue.h"

typedef TAILQ_HEAD(, Outlet) Outlets;

/* Takes the supervisor's forward_keep, forward_set and forward_wire. False for anything else. */
bool outlets_take(Outlets *outlets, WriteQueue *write_queue, Message *message);
/* The log has changed. */
void outlets_wake(Outlets *outlets);
/* How often the most demanding collector wants a heartbeat, or 0 if there is none. */
uint64_t outlets_heartbeat_ms(const Outlets *outlets);
/* Appends a JSON array for `postern status`. */
void outlets_put_status(Outlets *outlets, Buf *out);
/* Runs the loop for one short, last attempt. Then saves the cursors and frees the outlets. */
void outlets_finish(Outlets *outlets);
