/* Where the user keeps things: the caller's variables can move a cache or a settings folder. A
 * sandbox's tools do not get those variables. They find each thing at its usual place in the home.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* The command line sets this for itself to `--workspace` as it was spelt, which PWD cannot tell. */
#define SPELT_WORKSPACE_VARIABLE "POSTERN_SPELT_WORKSPACE"

/* Adds those of the `caller`'s variables to a launch's `env`, under names that no tool goes by. It
 * also adds HOME and PWD where they spell the real `home` and `workspace` in another way. */
void places_inherit(Strings *env, List caller, const char *home, const char *workspace);
/* The absolute path that the variable names, or NULL. */
const char *places_get(const Plan *plan, const char *variable);
/* Where the user has what usually lies at `usual` in a home. */
char *places_find(const Plan *plan, const char *usual);
