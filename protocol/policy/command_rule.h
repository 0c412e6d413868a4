/*
 * Holding a rule against one simple command.
 *
 * An allow matches a command that starts with exactly the rule's words and, if the rule has anyArg,
 * has one of those words after them.
 *
 * A deny or an ask also sees through the program's folder (/usr/bin/git), options before each of
 * its words (git -C sub push), and other spellings of an option: -uf for -f, and --force=x or
 * --forc for --force. Options among the rule's words may stand anywhere. For `git push`, -f and
 * --force stand for every way to force, such as +main, and -d and --delete for every way to delete.
 */
#pragma once

#include "protocol/config/rule.h"

/* False for a rule about tools. */
bool command_rule_matches(const Rule *rule, List words);

typedef enum WordKind {
    WORD_FIXED,
    WORD_OPERAND, /* known only when the command runs, but it is no option: src/$x */
    WORD_ANY,     /* may become any words, or none: $x */
} WordKind;

typedef enum CommandMatch {
    COMMAND_DIFFERS,
    COMMAND_COULD_MATCH, /* it depends on a word that is not fixed; never for an allow */
    COMMAND_MATCHES,
} CommandMatch;

/* `kinds` has one entry for each word, or is NULL if all are fixed. The text of a WORD_OPERAND is
 * the part of it that is known to come first. */
CommandMatch command_rule_compare(const Rule *rule, List words, const WordKind *kinds);
