/* Where the user keeps things: the caller's variables can move a cache or a settings folder. A
 * sandbox does not get those variables. It finds each thing at its usual place in its own home. */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* Whether a NAME=VALUE of the caller's belongs in a launch's `places`. */
bool places_wants(const char *assignment);
/* The absolute path that the variable names, or NULL. */
const char *places_get(const Plan *plan, const char *variable);
/* Where the user has what usually lies at `usual` in a home. */
char *places_find(const Plan *plan, const char *usual);
