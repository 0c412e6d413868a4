/*
 * The registries of npm's scopes. A launch has them as variables, npm_config_@SCOPE:registry, but
 * dash drops such a name, and npm would then ask the public registry for a private package. So a
 * sandbox has them in a file too.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* Writes `npmrc` in `folder`, if the launch has a scope. */
bool npmrc_write(const LaunchSpec *launch, const char *folder, Error *error);
/* Points npm at that file, in place of a settings file that `env` does not name. */
void npmrc_add_variable(const LaunchSpec *launch, const char *folder, Strings *env);
