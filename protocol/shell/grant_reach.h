/*
 * How far a saved grant reaches.
 *
 * A grant stores only a command's first words, such as `git push`, but the person who saved it saw
 * one everyday use of them. So every later command is looked at again here, and a form that
 * discards work, forces a remote or names another action goes back to a person. That happens when a
 * grant is used, and not only when it is saved, so it holds for every stored grant.
 *
 * For git, and for the few programs whose options turn a read into a write, the everyday forms are
 * listed and all else is left out. That way no abbreviation, cluster or new option slips through.
 * For other programs the usual words for forcing and destroying are left out.
 */
#pragma once

#include "protocol/shell/analysis.h"

typedef struct GrantReach {
    size_t proposed; /* how many of the command's words a new grant would name */
    size_t min;      /* how many a grant must name to cover it */
} GrantReach;

/* Both are 0 if no grant covers it. */
GrantReach grant_reach(Args args, const Places *places);

/* ---- Shared by grant_reach.c and grant_git.c ---- */

/* Options, spelt out in full. A letter followed by ':', or a name followed by '=', takes a value,
 * which may be the next word. Any other name may only have a value joined to it by '='. */
typedef struct OptionSet {
    const char *letters;
    const char *names; /* without their dashes, and separated by spaces */
} OptionSet;

/* Whether all options from the second word on are in `set`. Collects the other words, and "--". */
bool options_are_in(Args args, OptionSet set, Strings *operands);
/* Whether `word` is one of the space-separated `words`. */
bool is_among(Str word, const char *words);
/* Whether it is a long option that starts with `name`, or an abbreviation of that. */
bool may_spell_option(const char *word, const char *name);
/* `args` starts at the subcommand. */
bool git_form_is_everyday(Args args, const Places *places);
