/* The little of git's config format that sandboxes need. */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* Fills the plan's `identity` and `ignores` from the user's config and the files it includes. */
void gitconfig_read_user(Plan *plan, const char *git_folder);
/* Whether a repository's config says only what `git init`, `clone` and `remote add` put there.
 * `module` is its name if it is a submodule's, or NULL. */
bool gitconfig_is_inert(const char *path, const char *module);
/* Writes the sandbox's system config as `gitconfig` in `folder`, with the files that it names. */
bool gitconfig_write(const Plan *plan, const char *folder, Error *error);
