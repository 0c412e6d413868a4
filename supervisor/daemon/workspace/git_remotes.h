/*
 * Git's remotes, for the sandboxes of one run. The supervisor accepts on each sandbox's git socket,
 * and gives the connection unread to a keeper of its own: see supervisor/git/keeper/keeper.h.
 */
#pragma once

#include "supervisor/daemon/core/child.h"

typedef struct GitRemotes GitRemotes;
typedef struct RunSandbox RunSandbox;

GitRemotes *git_remotes_new(RunSandbox *run);
/* Ends its keepers. */
void git_remotes_free(GitRemotes *remotes);
/* Keepers get the variables and the agent's rules of the session that last started a program. */
void git_remotes_follow(GitRemotes *remotes, const Session *session);
/* In place of that sandbox's earlier one. */
void git_remotes_listen(GitRemotes *remotes, Message_git_listener *message);
void git_remotes_close(GitRemotes *remotes, uint64_t sandbox_id);
