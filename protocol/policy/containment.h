/*
 * A command is contained if all that it can do is seen, stays in its sandbox, and can be undone.
 * Its text then need not be understood, and it may run unasked.
 */
#pragma once

#include "protocol/config/config.h"

/* What the config alone does not say. */
typedef struct ContainmentFacts {
    const char *missing; /* a protection that this machine lacks, or "" */
    bool secret_in_env;  /* or behind a route, whose address is a variable too */
} ContainmentFacts;

/* Whether unmatched commands run unasked. If not, and the config does not say "ask" or "deny",
 * `why_not` gets sentences on the cause and on what would change it. */
bool containment_holds(const Config *config, const WorkspaceContext *ctx, ContainmentFacts facts,
                       Buf *why_not);
