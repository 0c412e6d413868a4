/* Permission rules and roles, as the config and saved grants write them. */
#pragma once

#include "protocol/ipc/message.h"
#include "protocol/json/json.h"

/* What commands are called in roles and in rules about tools. */
#define COMMAND_SERVER "postern"
#define COMMAND_TOOL "run_command"
#define JOB_TOOL "manage_job"

typedef struct Condition Condition;

/* A call that a rule must, or must not, match. */
typedef struct RuleExample {
    bool matches;
    const Json *source;
    char *server, *tool;   /* for a rule about tools */
    const Json *arguments; /* may be NULL */
    Strings words;         /* for a rule about commands */
} RuleExample;

typedef enum FileAccess {
    FILES_ANY,
    FILES_READ,
    FILES_WRITTEN,
} FileAccess;

typedef struct Rule {
    Effect effect;
    bool guardrail;
    bool of_agent;      /* from the agent's own settings, so no mode waives its question */
    char *name;         /* for people and the audit log: where it stands, and what it says */
    char *id, *message; /* its author's own name for it, and words for a refusal; or NULL */
    bool observes;      /* it decides nothing: see Config.observed */
    /* A rule is about tools or, if `command` is not empty, about commands. */
    char *server, *tool; /* globs; "*" where absent */
    VEC(Condition *) conditions;
    Strings command, any_arg;
    bool everyday;     /* an allow that reaches no further than a grant of the same words */
    bool is_glob;      /* `command` is one commandGlob */
    Strings unless;    /* globs of commands that it leaves alone */
    FileAccess access; /* if set, it is about the files that a file tool or a command uses so */
    VEC(RuleExample) examples;
    JsonDoc text; /* the rule's own copy, which conditions and examples point into */
} Rule;

/* Where a rule is wrong. */
typedef struct RuleError {
    const Json *at;
    Error error;
} RuleError;

/* It does not point into `source`. `origin` is such as "config.json:12". */
Rule *rule_new(const Json *source, const char *origin, RuleError *error);
/* One from an agent's own settings, as `command_submit` has it. NULL if it is malformed. */
Rule *rule_of_agent(const char *origin, const char *json);
void rule_free(Rule *rule);
DEFINE_AUTO(Rule, rule_free)

/* "deny", "ask" or "allow". */
const char *effect_word(Effect effect);
/* Whether a rule about tools is about this one, whatever its arguments. */
bool rule_covers(const Rule *rule, const char *server, const char *tool);
/* Whether it spells out its tool, with no wildcard. Only such an allow covers a deletion. */
bool rule_names_tool(const Rule *rule);

/* Globs. */
typedef struct RoleTool {
    char *server, *tool;
} RoleTool;

typedef struct CallerRole {
    char *name;
    Strings users, groups, servers;
    VEC(RoleTool) tools;
    Strings narrowed; /* the servers that `tools` speaks of, even with an empty list */
} CallerRole;

/* After a failure there is nothing to clear. */
bool role_init(CallerRole *role, Str name, const Json *source, RuleError *error);
void role_clear(CallerRole *role);
