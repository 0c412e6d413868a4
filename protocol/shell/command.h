/* What a command line would do, as far as its text tells. */
#pragma once

#include "protocol/config/protect.h"
#include "protocol/policy/command_rule.h"

/* The longest argument that the kernel passes to a shell. */
#define COMMAND_MAX_BYTES (128 * KIB - 1)

/* One simple command. A wrapper and the command that it runs are two. */
typedef struct Part {
    Strings words; /* none for a bare redirection */
    VEC(WordKind) kinds;
    char *name;           /* its program and subcommand, never free text */
    const char *deletion; /* the word that makes it one, such as "rm" or "clean" */
    bool harmless;
    bool inspects;      /* harmless only in a sandbox that can change nothing */
    bool needs_no_rule; /* cd, or a wrapper that only runs the next part */
    size_t grant_words; /* how many of its words a saved grant would name; 0 for no grant */
    size_t grant_min;   /* how many a grant must name to cover it; 0 if none covers it */
} Part;

/* What becomes of a command's input. */
typedef struct InputFate {
    bool is_script; /* a shell takes its commands from it, and those are among the parts */
    Buf script;     /* the lines that were walked */
    bool idle;      /* it is typed into a job, and can set nothing off yet */
    size_t rest; /* how many of its last bytes are unfinished, and must come again with the next */
    bool held;   /* those have not been judged, and must not reach the program before that */
    Strings folders; /* where the shell may be afterwards; "" stands for an unknown one */
} InputFate;

typedef struct Command {
    char *cwd; /* real */
    VEC(Part) parts;
    char *limit, *limit_detail; /* the first hard limit that forbids it; the detail may be NULL */
    bool limit_is_path;
    char *obstacle; /* why no allow rule or grant can cover it */
    char *unknown;  /* why it may run programs that are not among its parts */
    bool deletion;
    Strings targets; /* of its deletions */
    /* The files that it plainly reads, and those that it changes: as spelt, and real. */
    Strings reads, writes;
    bool names_more; /* than those lists can hold */
    Strings hints;   /* for the review model */
    InputFate input;
    /* The same with its words spelt out, if that leaves no obstacle: see plain.h. Else NULL. */
    struct Command *plain;
    bool guessed; /* in a plain one: the real words may differ, in what only a deny cares about */
} Command;

void command_clear(Command *command);
DEFINE_SCOPED(Command, command_clear)

/* A zeroed one is no input at all. */
typedef struct CommandInput {
    Str bytes;
    uint64_t flags; /* a set of InputFlag */
    bool typed;     /* into a job: the command is running already */
    size_t seen;    /* how many of the bytes are the `rest` of earlier input */
    List folders;   /* from the InputFate of earlier input */
} CommandInput;

typedef struct CommandLine {
    const char *text, *shell;
    const char *cwd;  /* as the agent gave it; "" for the workspace */
    const char *path; /* its PATH, or NULL */
    List writable;    /* what its sandbox may write besides the workspace */
    CommandInput input;
    bool masked;    /* its sandbox hides every protected file, and has a /tmp of its own */
    bool contained; /* so a monitor asks a person when it writes a settings file */
} CommandLine;

/* Looks at no file's content, but follows links. */
void command_analyse(Command *command, const CommandLine *line, const WorkspaceContext *ctx,
                     const Protections *protections);
