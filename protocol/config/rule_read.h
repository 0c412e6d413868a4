/* Reading the parts that rules, conditions, examples and roles are made of. */
#pragma once

#include "protocol/config/rule.h"

/* Returns false, like error_set(). */
bool rule_fail(RuleError *error, const Json *at, const char *format, ...) PRINTF(3, 4);
/* `object` must be an object with no keys but `valid` and notes. `what` is such as "a rule". */
bool rule_read_keys(const Json *object, const char *what, List valid, RuleError *error);
/* The same without notes, for where "description" could be an argument's name. */
bool rule_read_exact_keys(const Json *object, const char *what, List valid, RuleError *error);
/* A string that is not empty. */
char *rule_read_text(const Json *node, const char *what, RuleError *error);
/* Appends one such string, or a list of at least one. A NULL `node` adds nothing. */
bool rule_read_texts(Strings *out, const Json *node, const char *what, RuleError *error);
/* Reads `examples` into a rule whose other parts are read. */
bool rule_read_examples(Rule *rule, const Json *examples, RuleError *error);
