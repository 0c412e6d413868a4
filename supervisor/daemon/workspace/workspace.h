/*
 * One user's broker and reviewer for one folder. The workspace "" has the broker of that user's
 * global servers, and no reviewer. A workspace ends with its broker.
 */
#pragma once

#include "protocol/base/digest.h"
#include "supervisor/daemon/core/state.h"

/* Finds or starts it, for a Place that has been found. */
Workspace *workspace_get(Supervisor *supervisor, const Identity *identity, const Place *place,
                         Error *error);
/* That of the same user's global servers. */
Workspace *workspace_get_global(const Workspace *asker, Error *error);
/* Brings the children up to date. */
void workspace_configure(Workspace *workspace);
/* Accepts a NULL child. */
void workspace_send_config(Workspace *workspace, Child *child);
/* Owns `config`. It is in force once `pending_config` is NULL again. */
void workspace_reload(Workspace *workspace, Config *config);
/* Lets the broker finish. The workspace is freed once its children have gone. */
void workspace_end(Workspace *workspace, const char *reason);
/* One whose broker has gone lasts until its last server or command has ended. */
void workspace_note_process_ended(Workspace *workspace);
