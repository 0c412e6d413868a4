/*
 * The folder that a sandbox's git has for its exec path: some 170 links, which plan_remotes()
 * lists. Making them for each sandbox would take as long as half of its mounts. So a sandbox with
 * namespaces mounts a folder that was made once, beside the private homes. That is named after its
 * content and never changes, and no sandbox can write it.
 */
#pragma once

#include "protocol/ipc/git.h"
#include "supervisor/launcher/plan/plan.h"

#define SANDBOX_GIT_PROGRAMS SANDBOX_SETTINGS "/" GIT_FOLDER "/" GIT_PROGRAMS

/* The real path of that folder, which it makes if need be. For a plan that has git's programs. */
char *git_programs_share(const Plan *plan, Error *error);
/* For a sandbox without namespaces: makes its own, below its `settings`. */
bool git_programs_write(const Plan *plan, const char *settings, Error *error);
