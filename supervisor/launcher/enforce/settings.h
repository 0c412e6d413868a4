/* The files that a plan made up for its sandbox: git's settings, and other tools' without logins.
 */
#pragma once

#include "supervisor/launcher/plan/plan.h"

/* Writes each of them into `folder`, by which name the sandbox knows that folder too. */
bool settings_write(const Plan *plan, const char *folder, Error *error);
