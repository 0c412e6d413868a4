/* Protected files that a command made where no mount could stop it. */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* Renames each of the plan's absent paths that now exists, and lists where it was. Call it
 * again once the sandbox's processes have all gone. Goes on after a failure. */
bool aside_sweep(const Plan *plan, Strings *set_aside, Error *error);
