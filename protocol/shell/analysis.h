/* Shared by the files that work out a Command. */
#pragma once

#include "protocol/base/map.h"
#include "protocol/shell/command.h"
#include "protocol/shell/shell.h"

/* The folders that the shell may be in, as `cd` spells them. A `cd` may fail, so there can be
 * several. */
typedef struct Places {
    Strings folders;
    bool elsewhere; /* or in one that is not known */
} Places;

/* What the walk has learnt about who reads the command's input. */
typedef struct InputReader {
    char *shell; /* that takes its commands from it, or NULL */
    Places places;
    bool interactive;
    bool skips_lines;    /* another program takes some of the lines */
    bool rebinds;        /* at a terminal, keys may no longer do the usual */
    const char *unknown; /* why a shell would run something else than the input says */
} InputReader;

typedef struct Analysis {
    Command *command;
    const WorkspaceContext *ctx;
    const Protections *protections;
    const CommandLine *line;
    ShellBudget budget;
    Map targets;
    size_t target_bytes;
    bool shows_files; /* what is being checked for USE_READ is a file, and not just any word */
    bool only_named;  /* it has USE_NAME */
    bool is_exact;    /* the path that is being checked is surely the one that the word means */
    size_t named_bytes;
    InputReader reader;
} Analysis;

/* A program and its arguments. */
typedef struct Args {
    const Word *data;
    size_t count;
} Args;

static inline UNUSED Args args_from(Args args, size_t first) {
    return first < args.count ? (Args){args.data + first, args.count - first} : (Args){0};
}
static inline UNUSED const char *args_program(Args args) {
    return basename(args.data[0].text);
}
static inline UNUSED bool is_option(const Word *word) {
    return word->text[0] == '-' && word->text[1];
}

/* ---- command.c ---- */

/* The first of each kind is kept. An unknown is also an obstacle. */
void note_obstacle(Analysis *analysis, const char *why);
void note_unknown(Analysis *analysis, const char *why);
void note_hint(Analysis *analysis, const char *hint);
/* Walks text that the reader's shell gets from the input, and moves `places` on. With `guess`, it
 * takes whatever looks like a command. */
void walk_input(Analysis *analysis, const char *text, bool guess, Places *places);

/* ---- input.c: what the command is given on stdin ---- */

bool input_is_given(const CommandLine *line);
/* Whether it starts a shell when it is given no command. */
bool program_opens_shell(Args args);
/* The walk has met a shell, or any program, whose stdin is or is not the command's own. */
void input_note_shell(Analysis *analysis, const char *shell, Args args, const Places *places);
void input_note_program(Analysis *analysis, Args args, bool has_the_input);
/* After the walk of the command's text. */
void input_analyse(Analysis *analysis);

/* ---- files.c: the files that a command names, and the hard limits on them ---- */

void places_clear(Places *places);
DEFINE_SCOPED(Places, places_clear)
/* Returns whether that added anything. */
bool places_merge(Places *places, const Places *more);
/* Where `cd target` leads. A NULL target is not known. */
void places_enter(Analysis *analysis, Places *out, const Places *from, const Word *target);

void refuse_catastrophe(Analysis *analysis, const char *what);
/* Returns whether it opens a file for writing. */
bool check_redirect(Analysis *analysis, const Places *places, const Redirect *redirect);
/* Returns whether every file that the arguments may name lies in the workspace. */
bool check_arguments(Analysis *analysis, const Places *places, Args args, Part *part);
/* Whether a folder on PATH that a sandbox can write has a file of this name. The name then says
 * nothing about what runs. */
bool program_may_be_planted(const Analysis *analysis, const Places *places, const char *name);
void check_word(Analysis *analysis, const Places *places, const Word *word);

/* ---- effects.c: what well-known programs do to their arguments ---- */

typedef enum Use {
    USE_TEXT, /* not a file */
    USE_NAME, /* a file that is left out, or looked for, and not opened */
    USE_READ,
    USE_WRITE,
    USE_MOVE,  /* with all that is below it */
    USE_RETAG, /* the mode or owner of all that is below it changes */
    USE_PRUNE, /* some of what is below it is deleted */
    USE_DELETE,
} Use;

typedef struct Effects {
    Use *uses;            /* one for each word */
    const char *deletion; /* as in Part */
    bool deletes_here;    /* with no operand, it deletes in the current folder */
    const char *catastrophe;
} Effects;

/* The caller frees `uses`. */
Effects effects_of(Args args);
/* In files.c: the catastrophe that this use of an absolute, normal path would be, or NULL. */
const char *path_catastrophe(const char *path, Use use, const char *home);

/* ---- programs.c ---- */

bool program_is_harmless(Args args);
/* Whether it only reads, whatever its arguments. */
bool program_only_reads(const char *program);
/* Whether it is a find or an xargs that does nothing but give names to the command `fed`. */
bool program_only_feeds(Args args, Args fed);
/* As `python -m pytest` does. The module is then named like a program. */
bool program_runs_module(Args args);
/* Whether a project's runner, such as npx, has no option that changes what `inner` means. */
bool runner_is_plain(Args args, Args inner);
/* Whether NAME=VALUE before this program changes nothing that a rule for it cares about. */
bool assignment_is_inert(const char *assignment, const char *program);
/* Whether it only reads, unless a settings file tells it to run something. */
bool program_inspects(Args args);
/* Whether its job is to read the files that it is given. */
bool program_reads_files(const char *program);
/* What the review model should know about this program, or NULL. */
const char *program_hint(const char *program);
/* How many words make the program and its subcommand. */
size_t program_name_words(Args args);
/* As in Part. */
size_t program_grant_words(Args args);

/* ---- wrappers.c: programs that run other commands ---- */

typedef struct Wrapping {
    VEC(Args) commands;
    VEC(Args) scripts; /* shell text: the words of each, joined by spaces */
    Word cut;          /* a script that was the end of a longer word */
    const char *shell; /* that reads the scripts; NULL for the current one */
    bool reads_stdin;  /* as its script */
    bool transparent;  /* it does nothing else that a rule should judge */
    bool vouches;      /* it is a project's runner, such as npx: a rule for it covers them */
    bool same_shell;   /* a `cd` in there moves this shell */
    bool moves;        /* they may run in another folder */
    Args assignments;
    bool adds_words; /* they get more arguments than are written */
    const char *unknown;
} Wrapping;

void wrapping_clear(Wrapping *wrapping);
DEFINE_SCOPED(Wrapping, wrapping_clear)
/* As /dev/stdin, /dev/tty and /proc/self/fd/0 do. */
bool may_name_stdin(const char *path);
/* False if the program is no wrapper. */
bool wrapping_find(Wrapping *wrapping, Args args);
