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

/* In a sandbox's init process, once it is the account. A new thread answers for the calling one,
 * and for every process that it forks from now on. Does nothing for a server. */
bool home_guard_start(const Plan *plan, Error *error);
