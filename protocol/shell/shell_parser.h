/* Shared by the grammar (shell.c) and the reader of words (shell_word.c). */
#pragma once

#include "protocol/shell/shell.h"

#define SHELL_WORD_ENDS " \t\n;&|<>()"

/* A here-document whose text starts at the next line. */
typedef struct Pending {
    Node *node;
    Redirect *redirect;
    bool strip_tabs;
} Pending;
typedef VEC(Pending) Pendings;

typedef struct ShellParser {
    ShellParse *parse;
    const char *at;
    Pendings pending;
    bool in_substitution;
} ShellParser;

/* Moves to the end of the text, which ends every loop, so callers need not check. */
void parser_fail(ShellParser *parser, const char *problem);
bool parser_descend(ShellParser *parser);
bool parser_take(ShellParser *parser, const char *text);
/* Whether `text` comes next and this dialect has it. */
bool parser_sees_bash(ShellParser *parser, const char *text);

/* Commands up to the ")" of a substitution, which is consumed. */
Node *parse_substitution(ShellParser *parser);

/* Substitutions in what these read are added to `node`. */
bool parser_sees_word(const ShellParser *parser);
Word parse_word(ShellParser *parser, Node *node);
/* After "((". False, with nothing consumed, if these are two subshells. */
bool parse_arithmetic(ShellParser *parser, Node *node);
/* After a newline. */
void parse_here_documents(ShellParser *parser);
