/*
 * A program that is about to start, held against the rules about commands. Its words are known, so
 * nothing is guessed, and shell text among them is left alone: what that starts is judged in turn.
 */
#pragma once

#include "protocol/policy/order.h"
#include "protocol/shell/command.h"

/* The command lines that one start amounts to. A program goes by the name that it is given, by that
 * of its real file, and by that of its interpreter; `git-clean` is `git clean`. */
typedef VEC(Strings) Spellings;

/* `program` is real. `head` is the start of that file, or empty. */
void spellings_find(Spellings *spellings, const char *program, List argv, Str head);
void spellings_clear(Spellings *spellings);
DEFINE_SCOPED(Spellings, spellings_clear)

/* Whether a deny or an ask about commands matches any of them. */
bool spellings_match(const Spellings *spellings, const Rule *rule);
/* The hard limit on catastrophic commands that it meets, or NULL. It looks at no file. Protected
 * files are no concern here, since they are guarded where they are opened. */
char *spellings_catastrophe(const Spellings *spellings, const char *cwd, const char *home);
/* Whether a person who read this command could see that it would start this program. With
 * `vaguely`, it is enough that the command could start any program. */
bool spellings_written_in(const Spellings *spellings, const Command *command, bool vaguely);

/* Notes a deny or an ask that matches, unless one that weighs more is there already. */
void findings_add_refusal(Findings *findings, const Rule *rule);
