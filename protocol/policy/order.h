/*
 * The permission order, for tools and commands alike. The caller says what it found at each step,
 * and order_decide() says which step decides.
 *
 * To fill Findings, see role.h, grant.h and, for rules about tools that cover commands,
 * rule_matches_run_command() in rule_match.h. The costly steps can wait: decide without them, and
 * decide again if the Ruling wants the grants or a review. Every Ruling is safe to act on as it is.
 */
#pragma once

#include "protocol/config/config.h"

typedef enum ReviewOutcome {
    REVIEWED_NOT,
    REVIEWED_UNAVAILABLE,
    REVIEWED_DENY,
    REVIEWED_ASK,
    REVIEWED_ALLOW,
} ReviewOutcome;

/* Zeroed, it is a tool call that may write and matches nothing. All of it is borrowed. */
typedef struct Findings {
    bool command;
    bool harmless;   /* a read-only tool, or a command in the harmless set */
    bool agents_own; /* an agent's built-in file tool */
    bool contained;  /* a command that may run unasked: see containment.h */
    bool deletion;
    const char *hard_limit;  /* the limit that forbids it, such as "credentials (~/.ssh)" */
    const char *hard_detail; /* optional sentences: what ran into it, and what would help */
    const char *role;        /* from roles_describe(), if the roles do not allow it */
    const Rule *deny;        /* the first that matches; a guardrail, if one does */
    const Rule *could_deny;  /* one that could match a dynamic part of a command */
    bool unjudged;           /* `deny` or `ask` matched a value that it could not judge */
    ReviewOutcome review;    /* counts in mode auto, for a command that is not harmless */
    const char *review_reason;
    const Rule *ask;           /* the first that matches; a guardrail, if one does */
    const Rule *allow;         /* the config allows it; for a command, every part of it */
    bool allow_names_deletion; /* and each deleting tool or program is named with no wildcard */
    const Rule *grant;         /* the same, with the help of this saved grant */
} Findings;

typedef struct Ruling {
    Effect effect;
    /* hard_limit, guardrail, role, rule, review, mode, grant, read_only, harmless,
     * path_policy, contained or unmatched */
    const char *decided_by;
    const char *rule;  /* never NULL; borrowed from the Findings, or static */
    bool wants_grants; /* a grant would change it; with EFFECT_ASK, a person may save one */
    bool wants_review; /* the review has yet to speak */
    const Rule *by;    /* if a rule of the config or the guardrails decided */
} Ruling;

/* Allocates nothing unless `steps` is given. Then it appends a JSON array of {step, outcome,
 * detail}, where outcome is "pass" or the effect. */
Ruling order_decide(const Config *config, const Findings *findings, Buf *steps);

/* Why, and what would allow it, in words for the model. NULL for an allow. `proposal` is the JSON
 * of a rule that would allow it, or NULL. */
char *order_reason(const Findings *findings, const Ruling *ruling, const char *proposal);
