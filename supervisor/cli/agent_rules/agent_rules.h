/*
 * What an agent's own settings say about commands, as Postern's rules.
 *
 * The agent cannot apply these itself: its hook turns each command into a `postern exec`, and
 * run_command is not its shell. So the hook and `postern run` send them along to be judged, and
 * `postern import` copies them into the config. A deny or an ask may come out wider than it was,
 * but never narrower. An allow may come out narrower, or not at all.
 */
#pragma once

#include "protocol/config/rule.h"

#define AGENT_RULES_MAX_BYTES (256 * KIB)

typedef struct AgentRule {
    Effect effect;
    char *json;
    char *file;
    char *folder;   /* the project that it holds in; NULL for everywhere */
    bool own_shell; /* a side effect of another setting, so it is not for other agents */
} AgentRule;

typedef struct AgentRules {
    VEC(AgentRule) rules;
    char *problem;      /* the first file or rule that could not be read: a deny may be missing */
    Strings allowlists; /* files under which the agent would refuse the rewritten command */
    bool no_allows;     /* an administrator has switched the user's off */
} AgentRules;

void agent_rules_clear(AgentRules *rules);
DEFINE_SCOPED(AgentRules, agent_rules_clear)
/* Adds the rules of the user and the administrator or, with a `project`, those of that folder and
 * of the ones above it in its repository. An agent that is not known has none. */
void agent_rules_read(AgentRules *rules, const char *agent, const char *home, const char *project);
/* The denies and asks that hold in a workspace, as `command_judge` takes them. `argv` is the
 * agent's command line, and `settings` are those that opencode's plugin reports. Either may be
 * NULL. After a problem they deny every command, and say why. */
void agent_rules_for_judge(Strings *out, const char *agent, const char *home, const char *workspace,
                           List argv, const Json *settings);

/* Calls `each` with the object of every [[rule]] in Gemini CLI's policy files. */
void agent_rules_each_policy(const char *home, void (*each)(void *context, const Json *rule),
                             void *context);

/* `name` starts with "~/" in the home or with "+/" in the folder for configs, which variables can
 * move. Or it is absolute, or relative to `folder`: then the path is NULL if that is. */
char *agent_path(const char *home, const char *name, const char *folder);
