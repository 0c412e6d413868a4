/* The few lines at the end of `postern run`: what changed, and how to take it back. */
#pragma once

#include "supervisor/cli/changes/change_list.h"

/* On stderr. Says nothing of a run that changed nothing. */
void farewell_print(const ChangeList *list, const Options *options, bool resumed);
