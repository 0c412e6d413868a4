/* Shell text as a tree. Nothing is expanded, looked up or run. */
#pragma once

#include "protocol/base/text.h"

/* Each covers a command together with the text that it hands to other shells. */
#define SHELL_MAX_DEPTH 32
#define SHELL_MAX_WORDS 4096
#define SHELL_MAX_PARSED_BYTES MIB

/* How a byte of a word was written. */
enum {
    MARK_QUOTED = 'q',
    MARK_BARE = 'b',
    MARK_EXPANSION = '$', /* the first byte of one */
    MARK_QUOTED_EXPANSION = '"',
    MARK_MORE = '-', /* its further bytes */
};

typedef struct Word {
    char *text;         /* without its quotes; expansions and patterns stay as they were written */
    size_t fixed_start; /* how many bytes come before the first expansion or pattern */
    size_t fixed_from;  /* where the last one ends */
    size_t home;        /* how many bytes at the start stand for the home folder: ~ or $HOME */
    bool expands;       /* it has a variable, a substitution or arithmetic */
    bool splits;        /* and that may become several words */
    bool pattern;       /* it has a glob or braces */
    bool quoted;
    bool assigns;      /* it starts with NAME= */
    const char *marks; /* one for each byte, and freed with `text`; NULL if they are not known */
} Word;

typedef VEC(Word) Words;
void words_clear(Words *words);
DEFINE_SCOPED(Words, words_clear)

static inline UNUSED bool word_is_fixed(const Word *word) {
    return !word->expands && !word->pattern;
}

typedef enum RedirectKind {
    REDIRECT_READ,
    REDIRECT_WRITE,
    REDIRECT_COPY, /* of a descriptor */
    REDIRECT_TEXT, /* a here-document or here-string: the word is its text */
} RedirectKind;

typedef struct Redirect {
    RedirectKind kind;
    bool to_stdin;
    Word word;
} Redirect;

typedef enum NodeKind {
    NODE_SIMPLE,
    NODE_GROUP, /* braces, if, case, a pipeline, or a chain of && and || */
    NODE_SUBSHELL,
    NODE_LOOP,
    NODE_FUNCTION, /* its one word is the name */
} NodeKind;

/* When a node runs, given the one before it. */
typedef enum Join {
    JOIN_ALWAYS,
    JOIN_AND,
    JOIN_OR,
} Join;

typedef struct Node Node;
typedef VEC(Node *) Nodes;

struct Node {
    NodeKind kind;
    Join join;
    bool negated;
    bool forked;    /* in a pipeline or in the background */
    bool computes;  /* it sets or evaluates variables: for, [[ ]], (( )) or {name}> */
    char *variable; /* of `for NAME in WORDS` */
    Words assignments;
    Words words; /* of any but a simple command: those after `in`, patterns and the like */
    VEC(Redirect *) redirects;
    Nodes substitutions; /* from all of the above; they run first */
    Nodes children;
};

void node_free(Node *node);
DEFINE_AUTO(Node, node_free)

/* What the parses of one command have used. A zeroed one is fresh. */
typedef struct ShellBudget {
    size_t words, bytes;
    unsigned depth;
    const char *exceeded; /* the limit that was passed */
} ShellBudget;

/* Counts one level of nesting, unless that passes the limit. The caller lowers `depth` again. */
bool shell_budget_descend(ShellBudget *budget);

typedef struct ShellParse {
    ShellBudget *budget;
    bool plain_sh;       /* read $'..', &>, [[ and (( as a shell without them would */
    bool dialects_vary;  /* set if the text has one of those */
    const char *problem; /* set if it cannot be split; the tree then holds what came before */
    bool unfinished;     /* and that problem lies at the very end, so more text could mend it */
    const char *end;     /* of the outermost text */
} ShellParse;

/* Never NULL. */
Node *shell_parse(ShellParse *parse, const char *text);
/* For text that cannot be split: whatever looks like a command, with all quotes ignored. */
Node *shell_guess(ShellBudget *budget, const char *text);
