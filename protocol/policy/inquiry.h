/* One call, with the paths that its decision depends on. Shared by the files of this folder. */
#pragma once

#include "protocol/config/protect.h"
#include "protocol/policy/policy.h"
#include "protocol/policy/profile.h"
#include "protocol/policy/rule_match.h"

/* The rules' paths count too. They keep paths_resolve and its answer within their caps. */
#define INQUIRY_MAX_PATHS 3000
#define INQUIRY_MAX_BYTES (2 * MIB)

struct Policy {
    const Config *config;
    const Site *site;
    Protections *protections;
    Profiles *profiles;
};

typedef struct Inquiry {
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
} Inquiry;

/* `facts` is NULL where only the paths are wanted. The inquiry must stay where it is. */
void inquiry_init(Inquiry *inquiry, const Policy *policy, const ToolCall *call, const Facts *facts);
void inquiry_clear(Inquiry *inquiry);
DEFINE_SCOPED(Inquiry, inquiry_clear)
/* NULL unless every form of the argument is known. */
List inquiry_forms(const Inquiry *inquiry, const PathArg *arg);
/* Whether some path has two readings. A refusal then says AMBIGUOUS_PATH. */
bool inquiry_is_ambiguous(const Inquiry *inquiry);
#define AMBIGUOUS_PATH                                                                             \
    "This server has its own cwd, so a relative path is judged both from there and from the "      \
    "workspace: try an absolute one."
/* How many of a path's forms, from the first, name files that the call may touch. */
size_t inquiry_touched_forms(const Inquiry *inquiry);

/* The hard limit that forbids the call, or NULL. With one, `detail` gets words for the model. */
const char *limits_check(const Inquiry *inquiry, Buf *detail);

/* Whether a saved grant allows the call. */
bool grant_covers(const Inquiry *inquiry, const Rule *grant);
/* The JSON of an allow for this tool in the folders of its paths. NULL if there is no short one. */
char *propose_narrow_rule(const Inquiry *inquiry);
/* The same for this tool with any arguments. */
char *propose_tool_rule(const ToolCall *call);
