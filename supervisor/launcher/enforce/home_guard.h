/*
 * Refuses new files that were meant for the user's real home.
 *
 * The private home lies at the real one's path, so `cp a ~/notes.txt` or `git worktree add ../x`
 * would succeed, and the user would never find the result. Yet programs must be able to make
 * dot-folders of any name there, and neither a mount nor Landlock goes by names. So a seccomp
 * listener is shown each call that makes a name, and answers EROFS for the others at the top of the
 * home. A path that starts with SANDBOX_HOME means the private home outright, and is let through.
 *
 * It guards against a mistake, and is no boundary: a program that races it only writes its own
 * private home.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* Whether a sandbox with namespaces needs it. One for a server does not. */
bool home_guard_is_due(const Plan *plan);
/* Whether a new name at the top of the home is refused. `private_open` says that it is made with
 * O_EXCL and mode 0600. A sandbox's monitor asks this. */
bool home_guard_refuses(const char *name, bool private_open);
/* In the init process of a sandbox with no monitor, once it is the account. A new thread answers
 * for the calling one, and for every process that it forks from now on. Does nothing unless it is
 * due. */
bool home_guard_start(const Plan *plan, Error *error);
