/*
 * Git's remotes, for the sandboxes of one run. The supervisor accepts on each sandbox's git socket,
 * and gives the connection unread to a courier of its own: see supervisor/git/courier/courier.h.
 */
#pragma once

#include "supervisor/daemon/core/child.h"

typedef struct GitRemotes GitRemotes;
typedef struct RunSandbox RunSandbox;

GitRemotes *git_remotes_new(RunSandbox *run);
/* Ends its couriers. */
void git_remotes_free(GitRemotes *remotes);
/* Before each program of the run joins it. `agent_rules` are those that its hook brought. */
void git_remotes_follow(GitRemotes *remotes, uint64_t launch_id, const Session *session,
                        List agent_rules);
/* In place of that sandbox's earlier one. */
void git_remotes_listen(GitRemotes *remotes, Message_git_listener *message);
void git_remotes_close(GitRemotes *remotes, uint64_t sandbox_id);
