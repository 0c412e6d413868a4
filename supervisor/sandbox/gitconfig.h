/* The little of git's config format that sandboxes need. */
#pragma once

#include "supervisor/sandbox/plan.h"

/* Adds the `name` and `email` lines of the user's config, and of the files that it includes. */
void gitconfig_identity(const Plan *plan, const char *git_folder, Buf *lines);
/* Whether a repository's config says only what `git init`, `clone` and `remote add` put there.
 * `module` is its name if it is a submodule's, or NULL. */
bool gitconfig_is_inert(const char *path, const char *module);
/* Writes the sandbox's system config as `gitconfig` in `folder`, with the files that it names. */
bool gitconfig_write(const Plan *plan, const char *folder, Error *error);
