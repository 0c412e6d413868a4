/* What needs a person. `status --check` and the metric postern_problems both go by this. */
#pragma once

#include "protocol/json/splice.h"

typedef enum ProblemKind {
    PROBLEM_DOWN,
    PROBLEM_LOG,
    PROBLEM_POLICY,
    PROBLEM_PROTECTION,
    PROBLEM_COLLECTOR,
    PROBLEM_BROKER,
    PROBLEM_SERVER,
    PROBLEM_APPROVAL,
    PROBLEM_PIN,
    PROBLEM_HOOK,
    PROBLEM_KINDS
} ProblemKind;

extern const char *const problem_names[PROBLEM_KINDS];

/* Adds the member "problems", a list of {kind, text}, for this document of `status`. */
void problems_add_json(Buf *out, const Json *status);
