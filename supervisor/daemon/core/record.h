/* The supervisor's own records, and what it knows of the log that they go to. */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

/* Begins a record's fields. Add to them with json_add_*(). */
Buf audit_fields(const char *action);
/* Ends `fields` and queues the record. Without a user it is the supervisor's own. */
void audit_record(Supervisor *supervisor, Message_record record, Buf *fields);
/* The --intent of this run, or NULL. */
const char *run_intent(const Supervisor *supervisor, const Message_record *record);
/* Records that what this child held in its memory is lost. `fate` is how it ended. */
void audit_record_gap(const Child *child, const char *fate);

/* Why auditd cannot open its files, or NULL. */
const char *audit_problem(const Supervisor *supervisor);
/* As auditd last gave it, unless that was good and auditd has not `answered` just now. */
Health audit_health(const Supervisor *supervisor, bool answered);
/* Whether auditd has said that it cannot record. */
bool audit_is_failing(const Supervisor *supervisor);

/* Call at the stop's beginning, and whenever a wait begins or more is confirmed. */
void drain_note_progress(Supervisor *supervisor);
/* During a stop, this makes it fail. The first cause is the one that is told. */
void drain_note_loss(Supervisor *supervisor, const char *cause);
