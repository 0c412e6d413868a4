/* One call, with the paths that its decision depends on. Shared by the files of this folder. */
#pragma once

#include "protocol/config/protect.h"
#include "protocol/policy/policy.h"
#include "protocol/policy/profile.h"
#include "protocol/policy/rule_match.h"

/* The rules' paths count too. They keep paths_resolve and its answer within their caps. */
#define POLICY_EVAL_MAX_PATHS 3000
#define POLICY_EVAL_MAX_BYTES (2 * MIB)

struct Policy {
    const Config *config;
    const WorkspaceContext *ctx;
    Protections *protections;
    Profiles *profiles;
};

typedef struct PolicyEval {
    const Policy *policy;
    const ToolCall *call;
    const Profile *profile;
    bool deletion;
    PathArgs path_args;
    bool exact; /* a proposed rule names its paths, not their folders */
    Subject subject;
    Strings paths; /* each once, in the order of policy_paths() */
    size_t bytes;
    bool too_many;
    int64_t work; /* what the subject has left */
    Map forms;    /* from a path to the first of its PATH_FORMS */
} PolicyEval;

/* `facts` is NULL where only the paths are wanted. The evaluation must stay where it is. */
void policy_eval_init(PolicyEval *eval, const Policy *policy, const ToolCall *call,
                      const Facts *facts);
void policy_eval_clear(PolicyEval *eval);
DEFINE_SCOPED(PolicyEval, policy_eval_clear)
/* NULL unless every form of the argument is known. */
List policy_eval_forms(const PolicyEval *eval, const PathArg *arg);
/* Whether some path has two readings. A refusal then says AMBIGUOUS_PATH. */
bool policy_eval_is_ambiguous(const PolicyEval *eval);
#define AMBIGUOUS_PATH                                                                             \
    "This server has its own cwd, so a relative path is judged both from there and from the "      \
    "workspace: try an absolute one."
/* How many of a path's forms, from the first, name files that the call may touch. */
size_t policy_eval_touched_forms(const PolicyEval *eval);

/* The hard limit that forbids the call, or NULL. With one, `detail` gets words for the model. */
const char *limits_check(const PolicyEval *eval, Buf *detail);

/* Whether a saved grant allows the call. */
bool grant_covers(const PolicyEval *eval, const Rule *grant);
/* The JSON of an allow for this tool in the folders of its paths. NULL if there is no short one. */
char *propose_narrow_rule(const PolicyEval *eval);
/* The same for this tool with any arguments. */
char *propose_tool_rule(const ToolCall *call);
