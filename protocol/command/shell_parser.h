/* Shared by the grammar (shell.c) and the reader of words (shell_word.c). */
#pragma once

#include "protocol/command/shell.h"

#define SHELL_WORD_ENDS " \t\n;&|<>()"

/* A here-document whose text starts at the next line. */
typedef struct Pending {
    Node *node;
    Redirect *redirect;
    bool strip_tabs;
} Pending;
typedef VEC(Pending) Pendings;

typedef struct Parser {
    ShellParse *parse;
    const char *at;
    Pendings pending;
    bool in_substitution;
} Parser;

/* Moves to the end of the text, which ends every loop, so callers need not check. */
void parser_fail(Parser *parser, const char *problem);
bool parser_descend(Parser *parser);
bool parser_take(Parser *parser, const char *text);
/* Whether `text` comes next and this dialect has it. */
bool parser_sees_bash(Parser *parser, const char *text);

/* Commands up to the ")" of a substitution, which is consumed. */
Node *parse_substitution(Parser *parser);

/* Substitutions in what these read are added to `node`. */
bool parser_sees_word(const Parser *parser);
Word parse_word(Parser *parser, Node *node);
/* After "((". False, with nothing consumed, if these are two subshells. */
bool parse_arithmetic(Parser *parser, Node *node);
/* After a newline. */
void parse_here_documents(Parser *parser);
