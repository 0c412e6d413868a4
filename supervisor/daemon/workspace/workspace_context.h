/* A workspace's place on this machine: its folder, its accounts and the files that it must spare.
 */
#pragma once

#include "supervisor/daemon/workspace/place.h"
#include "supervisor/daemon/workspace/workspace.h"

/* Fills in `ctx`, `folder` and the accounts. */
bool workspace_context_open(Workspace *workspace, const Place *place, Error *error);
/* Whether its folder was moved or deleted on this machine. It asks no file system. */
bool workspace_context_was_removed(const Workspace *workspace);
/* False if another folder now has its name. */
bool workspace_context_is_at(const Workspace *workspace, const Place *place);

/* Starts the lists of protected files afresh, with Postern's own. */
void workspace_context_protect_own(Workspace *workspace);
/* Adds to the files that no sandbox may write. */
void workspace_context_protect(Workspace *workspace, List programs);
/* Protects the places to which its variables move protected files, until the workspace closes. */
void workspace_context_protect_moved(Workspace *workspace, const Place *place);
