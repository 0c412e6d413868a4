/* Ending the calls that a crash left open. */
#pragma once

#include "auditd/store/audit_log.h"
#include "auditd/store/origins.h"

/*
 * Each call that a sender outside `living` began and did not end gets a `call` record with status
 * `unknown`, and an entry in SPACE_DOUBT. Those senders are then forgotten. The caller commits
 * `state` first: to repeat that half is harmless, and the other half says that the work is done.
 */
bool recover_calls(AuditLog *audit_log, Database *state, const Origins *living, Error *error);
