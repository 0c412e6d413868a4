/* The monitor's use of the journal: see supervisor/journal/journal.h. */
#pragma once

#include "supervisor/monitor/change.h"

void journaling_open(void);
void journaling_close(void);

/* If the old content cannot be kept, it asks a person. */
Objection journaling_before(const Change *change);
void journaling_after(const Change *change, int problem);

/* Logs what an author has left, or with NULL everybody. With `ended`, it has no process left. */
void journaling_settle(const Author *author, bool ended);
/* A server's `call_id` or `run` has just become that of its next call. */
void journaling_hand_over(const Author *author);
