/* An undo's plan, for the console's page. */
#pragma once

#include "supervisor/cli/changes/choice.h"
#include "supervisor/journal/undo/plan.h"

/* Of every step, and of the file that it would overwrite. The page gives it back, so that an undo
 * does nothing but what was shown. */
Digest page_plan_digest(const UndoPlan *plan);
/* Adds members to an open object. A bulk folder gets one count for all but its conflicts. */
void page_plan_add(Buf *out, const UndoPlan *plan, const ChosenChanges *chosen);
