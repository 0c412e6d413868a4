/* Recording what a rule with "observe" would have done to a program or a change. */
#pragma once

#include "protocol/config/rule.h"
#include "supervisor/monitor/monitor.h"

/* `rule` matched, and `target` is the path of the program or of the file. Each is recorded once for
 * a launch, and only the first hundred for one rule. */
void observing_note(const Author *author, const Rule *rule, const char *target);
