/* What lies over a secret. Each of these runs in a sandbox's mount namespace. */
#pragma once

#include "supervisor/launcher/plan/plan.h"

#define EMPTY_FOLDER SANDBOX_SETTINGS "/empty-folder"

/* Makes what the masks need, while the sandbox's root is still writable. */
bool masks_prepare(Error *error);
/* Masks `path`, unless it has this mask already or has gone. `shape` is as in a Plan. Sets `added`
 * if it mounted anything. */
bool mask_put(const char *path, const char *shape, bool *added, Error *error);
/* Gives each of the plan's `hidden` that has no mask the plainest one, and leaves out links. */
void masks_put_at_once(const Plan *plan);
/* Brings up to date the lists that tell git which files are masks. */
bool masks_tell_git(const Plan *plan, Error *error);
