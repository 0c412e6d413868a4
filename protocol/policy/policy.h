/* Whether a tool call may go ahead. It looks at no file: the reviewer resolves paths for it. */
#pragma once

#include "protocol/config/config.h"
#include "protocol/ipc/store.h"
#include "protocol/policy/paths.h"

typedef struct Policy Policy;

/* Both must outlive it. */
Policy *policy_new(const Config *config, const WorkspaceContext *ctx);
void policy_free(Policy *policy);

/* False for a tool that the caller's roles may never call. */
bool policy_lists(const Policy *policy, const Caller *caller, const char *server, const char *tool);

typedef struct ToolCall {
    const ServerConfig *server;
    const char *tool;      /* the server's own name for it */
    const Json *arguments; /* an object, or NULL */
    bool read_only;
    bool agents_own;      /* a built-in file tool, which the agent has prompts of its own for */
    const char *cwd;      /* where the server runs; may be NULL or empty */
    List roots, writable; /* from the server's binding */
    const char *scope;    /* from session_open */
    const Caller *caller; /* NULL or zeroed for the account itself */
} ToolCall;

/* The paths that the decision depends on. None for most calls. */
void policy_paths(const Policy *policy, const ToolCall *call, Strings *paths);

typedef struct Facts {
    List forms; /* PATH_FORMS for each of policy_paths(), in its order */
    const StoreEntry *grants;
    size_t grant_count;
    bool explain;
} Facts;

typedef struct Decision {
    Effect effect;
    /* hard_limit, guardrail, role, rule, grant, mode, read_only, path_policy or unmatched */
    const char *decided_by;
    char *rule;
    char *rule_id;   /* that rule's "id", or NULL */
    Buf observed;    /* see observation_add() */
    char *reason;    /* unless allowed: why, and what would allow it, in words for the model */
    bool about_data; /* the arguments decided it, not the tool alone */
    bool deletion;   /* it then counts as a write, whatever `read_only` said */
    bool grant_could_allow;    /* worth reading the saved grants, and deciding again */
    char *grant_id, *approver; /* if a grant allowed it */
    Strings targets;           /* its path arguments, resolved */
    char *steps;               /* with `explain`: a JSON array of {step, outcome, detail} */
} Decision;

void decision_clear(Decision *decision);
DEFINE_SCOPED(Decision, decision_clear)
/* Clears `decision` first, so it must start zeroed. */
void policy_decide(const Policy *policy, const ToolCall *call, const Facts *facts,
                   Decision *decision);
/* The narrow rule that a person may save for a call that must ask, as JSON. NULL if only once will
 * do. */
char *policy_propose_grant(const Policy *policy, const ToolCall *call, const Facts *facts,
                           const Decision *decision);
