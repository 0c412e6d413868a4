/*
 * What a monitor must protect, and cannot find out from inside its sandbox: where links in the
 * place of protected files lead, what the user's git settings name, and other names of masked
 * files.
 *
 * It is a Plan's `guarded`. An entry is a real path, which GUARDED_BELOW and a pattern may follow
 * to mean only what matches in that folder, or it starts with one of the other marks.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

#define GUARDED_BELOW "//"
#define GUARDED_SECRET "secret:" /* a path that nobody may write */
#define GUARDED_HOOKS "hooks:"   /* the user's core.hooksPath, which holds in every repository */
#define GUARDED_TEMPLATES "templates:" /* the user's init.templateDir, whose hooks git may copy */
#define GUARDED_ALIAS                                                                              \
    "alias:"               /* a real path, GUARDED_BELOW, and a link to it less its first slash */
#define GUARDED_WAY "way:" /* a git folder that a `.git` file names */
#define GUARDED_INODE "inode:" /* DEVICE:INODE of a protected file with several names */

/* Adds the file that `path` leads to and the links on the way, where the sandbox can write. */
void plan_guard(Plan *plan, const char *path);
/* Adds where a lead of protocol/secrets/index.h goes. */
void plan_guard_lead(Plan *plan, const char *path);
/* The last step of plan_make() for a sandbox with a monitor: completes the list, and drops the
 * read-only mounts and the search for new files, which it replaces. */
void plan_leave_to_monitor(Plan *plan, const Protections *protections);
/* Adds Postern's own files that have several names. That is no step of plan_make(), since the names
 * in the state folder change with each supervisor, and a plan would not outlast one. */
void plan_guard_own(Plan *plan);
