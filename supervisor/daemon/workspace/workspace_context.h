/* A workspace's place on this machine: its folder, its accounts and the files that it must spare.
 */
#pragma once

#include "supervisor/daemon/workspace/workspace.h"

/* Whether `path` is a real path of a folder that the service user may list and enter. True for
 * NULL. */
bool workspace_context_admits(const Identity *service_user, const char *path, Error *error);
/* Fills in `ctx`, `folder` and the accounts. `path` is a real path, or "" for global servers. */
bool workspace_context_open(Workspace *workspace, const char *path, Error *error);
bool workspace_context_was_removed(const Workspace *workspace);

/* Starts the lists of protected files afresh, with Postern's own. */
void workspace_context_protect_own(Workspace *workspace);
/* Adds to the files that no sandbox may write. */
void workspace_context_protect(Workspace *workspace, List programs);
/* Protects the places to which these variables move protected files, until the workspace closes. */
void workspace_context_protect_moved(Workspace *workspace, List environment);
