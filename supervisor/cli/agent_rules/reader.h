/* Shared by the files that read each agent's syntax. */
#pragma once

#include "supervisor/cli/agent_rules/agent_rules.h"

/* A glob for a simple command, as in a rule's commandGlob. */
typedef struct RulePattern {
    Effect effect;
    char *glob;
    long rank; /* in one file, a higher one overrides a lower. Among equals the strictest wins */
    bool own_shell;
} RulePattern;

/* The reading of one file. */
typedef struct Reader {
    AgentRules *out;
    const char *home, *path;
    const char *folder; /* as in AgentRule */
    VEC(RulePattern) patterns;
    /* If set, Gemini CLI's policies go here and become no rules. */
    void (*each_policy)(void *context, const Json *rule);
    void *context;
} Reader;

typedef void ReadSyntax(Reader *reader, const Json *root);

/* ---- agent_rules.c ---- */

/* Reads each file that the glob(3) pattern matches. It takes `home`, `folder` and the like from
 * `like`. */
void reader_read_files(const Reader *like, const char *pattern, ReadSyntax *read);

/* ---- reader.c ---- */

void reader_fail(Reader *reader, const char *format, ...) PRINTF(2, 3);
RulePattern *reader_add_glob(Reader *reader, Effect effect, const char *glob, long rank);
/* For commands that start with these words, in which nothing is a wildcard. */
RulePattern *reader_add_prefix(Reader *reader, Effect effect, const char *prefix, long rank);
/* For commands of which the whole text holds a match. */
void reader_add_regex(Reader *reader, Effect effect, const char *regex);
/* `access` is "read" or "write". */
void reader_add_paths(Reader *reader, Effect effect, const char *access, List globs);
/* Turns the patterns into rules, and frees them. */
void reader_finish(Reader *reader);
/* What stands in the brackets of TOOL(...), or "" for the bare name. NULL for other tools. */
char *entry_specifier(const char *entry, List tools);

/* ---- literal.c ---- */

/* As a JSON array with an object for each table, in which "" is the table's name. */
bool literal_read_toml(Buf *json, const char *text, Error *error);
/* The same for each call in Starlark that is nothing but calls with literal arguments. */
bool literal_read_calls(Buf *json, const char *text, Error *error);

/* ---- One file for each agent ---- */

ReadSyntax claude_read_settings, cursor_read_settings, opencode_read_settings;
ReadSyntax gemini_read_settings, gemini_read_policies;
ReadSyntax codex_read_rules, codex_read_requirements;
void claude_read_arguments(Reader *reader, List argv);
