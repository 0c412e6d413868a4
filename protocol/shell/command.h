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
} Command;

void command_clear(Command *command);
DEFINE_SCOPED(Command, command_clear)

typedef struct CommandLine {
    const char *text, *shell;
    const char *cwd;  /* as the agent gave it; "" for the workspace */
    const char *path; /* its PATH, or NULL */
    List writable;    /* what its sandbox may write besides the workspace */
} CommandLine;

/* Looks at no file's content, but follows links. */
void command_analyse(Command *command, const CommandLine *line, const WorkspaceContext *ctx,
                     const Protections *protections);
