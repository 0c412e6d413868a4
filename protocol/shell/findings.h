/* Holding a command's parts against the rules, for the permission order. */
#pragma once

#include "protocol/policy/grant.h"
#include "protocol/policy/order.h"
#include "protocol/shell/command.h"

typedef struct Assessment {
    Findings findings; /* all but the review; it borrows from the arguments of assess() */
    const Grant *grant;
    bool about_data; /* a path decided it */
    bool inspects;   /* it is harmless, provided that it runs read-only */
    char *proposal;  /* the narrow rule that would allow the command, an array of them, or NULL */
    char *remark;    /* why no rule covers it, or NULL */
    char *role;
} Assessment;

void assessment_clear(Assessment *assessment);
DEFINE_SCOPED(Assessment, assessment_clear)

/* Whether nothing but a read-only sandbox lets the command pass. */
bool assessment_needs_read_only(const Assessment *assessment, const Config *config,
                                const Ruling *ruling);

/* Whether only a further allow rule or a grant would let this part pass. */
bool part_needs_rule(const Part *part, const Config *config);
/* The JSON of an allow for its first `words`; NULL for none. */
char *part_allow_rule(const Part *part, size_t words);

/* After assess(): adds the rules that are about JOB_TOOL itself. */
void assess_job_write(Assessment *assessment, Str input, const Config *config,
                      const WorkspaceContext *ctx);
/* `findings.contained` is set beforehand. `text` is NULL where only input to a running shell is
 * judged. */
void assess(Assessment *assessment, const Command *command, const char *text, const Config *config,
            const WorkspaceContext *ctx, const Grants *grants);
/* Then adds a rule from the agent's own settings, which can only make it stricter. */
void assess_agent_rule(Assessment *assessment, const Rule *rule, const Command *command,
                       const char *text, const Config *config, const WorkspaceContext *ctx);
/* Last of all: what the observing rules would have done, as observation_add() writes it. `input`
 * is NULL unless this is a write to a job. */
void assess_observed(const Assessment *assessment, const Command *command, const char *text,
                     const Str *input, const Config *config, const WorkspaceContext *ctx,
                     Buf *list);
