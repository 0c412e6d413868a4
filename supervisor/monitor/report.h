/*
 * Tells the supervisor of changes and programs, for the records `change` and `exec`.
 *
 * Nothing here is sent on a caller's time. Reports gather in a bounded buffer, which leaves when it
 * is full, a moment later, or before a launch's end. If the supervisor falls behind, the monitor
 * waits for it, and so does the sandbox.
 */
#pragma once

#include "supervisor/journal/writer.h"
#include "supervisor/monitor/monitor.h"

void report_begin(const Author *author);
/* For JournalSettings. */
JournalSettled report_settled;
/* `refusal` is why it did not start, or NULL. */
void report_program(const Exec *exec, const char *refusal);
void report_flush(void);
/* After the journal has settled it, and before its `process_ended`: sends its summary too. */
void report_settle(const Author *author);
void report_end(const Author *author);
