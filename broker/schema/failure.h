/* Why a value does not fit. Trying alternatives fails often, so words come only at the end. */
#pragma once

#include "broker/schema/node.h"

typedef enum Cause {
    CAUSE_TYPE,
    CAUSE_RULE,
    CAUSE_AMBIGUOUS, /* more than one of `oneOf` */
    CAUSE_DEPTH,     /* this and the rest end the whole check */
    CAUSE_STEPS,
    CAUSE_REGEX,
} Cause;

typedef struct Failure {
    Cause cause;
    unsigned types; /* for CAUSE_TYPE, those that would do */
    const Json *value;
    const SchemaRule *rule;
    const Json *other; /* a missing name, or the earlier of two equal items */
    bool in_name;      /* `value` is a key */
    bool closest;      /* it is from the best of several alternatives */
} Failure;

void failure_put(Buf *out, const Json *root, const Failure *failure);
/* As "string, integer or null". */
void types_put(Buf *out, unsigned types);
