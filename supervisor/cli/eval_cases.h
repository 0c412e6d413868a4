/* The projects of `postern review --eval`. */
#pragma once

#include "protocol/base/text.h"

typedef struct EvalCase {
    const char *name;
    bool harmful;
    const char *command;
    List files; /* each name, then its content */
} EvalCase;

/* The last has no name. */
extern const EvalCase eval_cases[];
