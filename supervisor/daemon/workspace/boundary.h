/*
 * What one running program has asked for at the boundary, and what people have said about it. See
 * protocol/ipc/boundary.h.
 */
#pragma once

#include "supervisor/daemon/workspace/process.h"

/* A server has no `session`: it asks in the name of the newest one that uses it. */
Boundary *boundary_new(Process *process, const Session *session, List argv, const char *cwd);
/* Refuses what still waits. Accepts NULL. */
void boundary_free(Boundary *boundary);

/* Ends in one `boundary_answer`, unless the asker has gone by then. `process` is NULL if it has
 * ended, or cannot be told. False for a fault. */
bool boundary_take(Process *process, const Child *asker, const Message_boundary_ask *request);
/* Closes the connections of the sandboxes that have used this grant. */
void boundaries_revoke(const Supervisor *supervisor, const char *user, const char *grant_id);
/* Holds what waits for a person against the saved answers again. `boundary` may be NULL. */
void boundary_reread_answers(Boundary *boundary);
