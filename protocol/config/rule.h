/* Permission rules and roles, as the config and saved grants write them. */
#pragma once

#include "protocol/ipc/message.h"
#include "protocol/json/json.h"

typedef struct Rule {
    Effect effect;
    bool guardrail;
    char *name; /* for people and the audit log: where it stands, and what it says */
    /* A rule is about tools or, if `command` is not empty, about commands. */
    char *server, *tool; /* globs */
    Strings command, any_arg;
} Rule;

/* Where a rule is wrong. */
typedef struct RuleError {
    const Json *at;
    Error error;
} RuleError;

/* It does not point into `source`. `origin` is such as "config.json:12". */
Rule *rule_new(const Json *source, const char *origin, RuleError *error);
void rule_free(Rule *rule);
DEFINE_AUTO(Rule, rule_free)

typedef struct CallerRole {
    char *name;
} CallerRole;

bool role_init(CallerRole *role, Str name, const Json *source, RuleError *error);
void role_clear(CallerRole *role);
