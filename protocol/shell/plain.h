/*
 * The plain reading of a command: its words as the shell will spell them out, where that is known.
 *
 * Agents write `$?`, `src/` with a glob, and a commit message through `$(cat <<'END' ...)`. No
 * allow covers a word that is not fixed, so such a command is walked a second time with those words
 * replaced. A word that cannot be spelt out stays as it is, and the command is then not plain.
 */
#pragma once

#include "protocol/shell/analysis.h"

/* A loop's variable, in one pass. */
typedef struct LoopValue {
    const char *name, *value;
    const struct LoopValue *outer;
} LoopValue;

/* One for all of a command. A zeroed one is fresh. */
typedef struct Speller {
    size_t words, bytes, entries, walked; /* made and read so far, which is bounded */
    bool guessed; /* the real words may differ, as when a file is made meanwhile */
} Speller;

typedef struct Spelling {
    Analysis *analysis;
    Speller *speller;
    const Places *places;
    const LoopValue *loops;
    bool bash;
} Spelling;

/* Each adds to `out`, which owns its words. */
void spell_command(const Spelling *spelling, Args args, Words *out);
void spell_list(const Spelling *spelling, Args args, Words *out);
/* Counts one pass of a loop. False once that would be too much to judge. */
bool spelling_may_repeat(const Spelling *spelling);
/* Whether only the loop itself gives this variable a meaning. */
bool loop_name_is_plain(const char *name);

/* ---- In plain_glob.c ---- */

/* Adds what a pattern of fnmatch() matches in `folder`. False if it looks outside the workspace, or
 * at too much. */
bool glob_list(const Spelling *spelling, const char *folder, const char *pattern, Strings *out);
