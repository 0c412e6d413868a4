/*
 * One user's broker and reviewer for one folder. The workspace "" has the broker of that user's
 * global servers, and no reviewer. A workspace ends with its broker.
 */
#pragma once

#include "protocol/base/digest.h"
#include "supervisor/daemon/core/state.h"

/* Finds or starts it. Its children wait for workspace_configure(). */
Workspace *workspace_get_as(Supervisor *supervisor, const Identity *identity, const char *path,
                            Error *error);
/* For a user who has not connected, with the groups that the account database lists. */
Workspace *workspace_get(Supervisor *supervisor, uid_t uid, const char *path, Error *error);
/* Brings the children up to date. Call it before anything else is sent to a new broker. */
void workspace_configure(Workspace *workspace);
/* Owns `config`. */
void workspace_reload(Workspace *workspace, Config *config);
/* Lets the broker finish. The workspace is freed once its children have gone. */
void workspace_end(Workspace *workspace, const char *reason);
/* One whose broker has gone lasts until its last server or command has ended. */
void workspace_note_process_ended(Workspace *workspace);
