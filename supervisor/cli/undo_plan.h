/* An undo's plan, for a person to read. */
#pragma once

#include "supervisor/cli/changes/choice.h"
#include "supervisor/journal/undo/plan.h"

/* A line for each step. A .git or an ignored folder gets one for all but its conflicts. */
void undo_plan_print(const UndoPlan *plan, const ChosenChanges *chosen);
