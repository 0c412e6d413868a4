/*
 * Which running servers should go: those past limits.connections, and those that a reload left
 * behind. Only a broker knows whether a call is in flight, so it is asked, and may decline.
 */
#pragma once

#include "supervisor/daemon/workspace/workspace.h"

/* Asks for this user's stale servers, then for the least recently used while there are too many. */
void pool_trim(Supervisor *supervisor, uid_t uid);
void pool_take_use(Workspace *workspace, const Message_server_used *used);
/* Holds each running server against a new config. A broker learns what a launch has become only
 * through a session, so it cannot do this for a server that has outlived its sessions. */
void pool_reload(Workspace *workspace);
/* Before pool_reload(): begins to make each running server's launch anew, in `checks`. */
void pool_check(Workspace *workspace);
void pool_check_end(Workspace *workspace);
