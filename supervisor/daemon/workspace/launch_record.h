/*
 * What the audit log says of one server, command or agent: a `launch` and an `exit`, each with the
 * program and its redacted arguments. The supervisor writes both, so neither rests on a broker.
 */
#pragma once

#include "protocol/redact/redact.h"
#include "supervisor/daemon/workspace/session.h"

typedef struct LaunchRecord LaunchRecord;

/* Writes nothing yet. A server has no `session`, and only a command has a `call_id`. The result may
 * outlive the session, but not the workspace. */
LaunchRecord *launch_record_new(const Workspace *workspace, const Launch *launch,
                                const Session *session, const char *call_id, List argv,
                                const char *cwd);
/* Begins the fields of a record about it. Add to them with json_add_*(). */
Buf launch_record_fields(const LaunchRecord *record, const char *action);
void launch_record_write(const LaunchRecord *record, Buf *fields);
/* Another event about it. `run` and `call_id` are its own where they are NULL. */
void launch_record_write_as(const LaunchRecord *record, const char *event, const char *run,
                            const char *call_id, Buf *fields);
/* Adds `program`, `arguments` and `cwd`, redacted. */
void launch_record_add_program(const LaunchRecord *record, Buf *fields, const char *program,
                               List argv, const char *cwd);
const Redactor *launch_record_redactor(const LaunchRecord *record);
/* Writes the `exit`. `late` is for an agent that ran into its limit. */
void launch_record_exit(const LaunchRecord *record, const Message_process_ended *ended, bool late);
/* Writes that the last process has gone which a command left running. */
void launch_record_leftovers(const LaunchRecord *record, const Message_leftovers_ended *ended);
/* Writes that its monitor refused a change. Accepts NULL. */
void launch_record_refusal(const LaunchRecord *record, const Message_change_refused *refused);
/* Writes what an observing rule would have done to one of its programs or changes. Accepts NULL. */
void launch_record_observed(const LaunchRecord *record, const Message_rule_observed *observed);
/* Accepts NULL. */
void launch_record_free(LaunchRecord *record);
/* Writes the `exit`, and frees the record. Accepts NULL. */
void launch_record_end(LaunchRecord *record, const Message_process_ended *ended, bool late);
