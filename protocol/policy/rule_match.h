/* Holding a rule about tools against a call's arguments. */
#pragma once

#include "protocol/policy/path_args.h"
#include "protocol/policy/paths.h"

/* For all of a call's rules together, since the work is rules times values. Comparing one key is a
 * step. */
#define RULES_MAX_WORK 50000000

/* Ordered, so that "and" is MIN and "or" is MAX. */
typedef enum Match {
    MATCH_NO,
    MATCH_UNSURE, /* a value could not be judged */
    MATCH_YES,
} Match;

typedef struct Subject {
    const Json *arguments;
    const PathArgs *path_args;
    const char *workspace, *home;
    const char *cwd; /* the server's, if it is not the workspace */
    /* The PATH_FORMS of a path, or NULL. Without this, paths are taken as spelt. */
    const char *const *(*resolve)(const void *context, const char *path);
    const void *context;
    /* What is left of RULES_MAX_WORK, or NULL for no bound. Below 0, no value can be judged. */
    int64_t *work;
    bool writing;
    bool whole_tree;    /* it moves or deletes all that lies below its paths */
    bool rule_as_spelt; /* the rule's own paths are not resolved, as in a grant */
} Subject;

/* The match of the arguments alone: see rule_covers(). An allow is never MATCH_UNSURE, so a rule of
 * any effect applies unless this is MATCH_NO. */
Match rule_match(const Rule *rule, const Subject *subject);
/* Calls `want` with each path that rule_match() may resolve, perhaps more than once. */
void rule_paths(const Rule *rule, const Subject *subject, void (*want)(void *, const char *path),
                void *context);

/* Whether a rule about files may mean a write to this real path. */
bool rule_names_written(const Rule *rule, const char *workspace, const char *home,
                        const char *path);

/* Whether a rule about tools applies to this whole command, as a call of COMMAND_TOOL with the
 * arguments `command` and `cwd` (a real path). An allow must name that tool, and have no wildcard
 * in its server. It never names a deletion. */
bool rule_matches_run_command(const Rule *rule, const WorkspaceContext *ctx, const char *command,
                              const char *cwd);
/* Whether a deny or an ask that names JOB_TOOL applies to a write of this input. */
bool rule_refuses_job_write(const Rule *rule, const WorkspaceContext *ctx, Str input);
