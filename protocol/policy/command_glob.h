/*
 * Holding a rule's commandGlob against a command.
 *
 * `*` stands for any text, and a backslash takes the next character as it is. A glob that ends in
 * " *" also matches a command that ends there.
 */
#pragma once

#include "protocol/policy/command_rule.h"

/* Against one simple command's words, joined by spaces. As for command_rule_compare(). */
CommandMatch command_glob_compare(const Rule *rule, List words, const WordKind *kinds);
/* Whether a deny or an ask matches the line as it is written, or one piece of it between
 * operators. That is how a glob with quotes, a pipe or a redirection can match. */
bool command_glob_matches_text(const Rule *rule, const char *text);
