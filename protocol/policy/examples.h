/* Running a rule's `examples`, for `postern check`. */
#pragma once

#include "protocol/config/config.h"

/* Fails at the first example that does not hold, and names it and the rule. No file is looked at:
 * paths are taken as spelt, from `workspace` and `home`, which are absolute. */
bool rule_check_examples(const Rule *rule, const Config *config, const char *workspace,
                         const char *home, Error *error);
