/* What a rule's `args` asks of one argument. */
#pragma once

#include "protocol/config/rule.h"

#include <pcre2.h>

/* The values of `equals`, `in` or `notIn`: scalars, sorted. */
typedef struct Choices {
    const Json **data;
    size_t count, cap;
    unsigned types; /* a bit for each JsonType among them */
} Choices;

struct Condition {
    char *key;          /* dotted, from the top of the arguments */
    const Json *source; /* an object of tests, or a bare value */
    /* Each test is NULL or empty where it is absent. */
    Choices equals, in, not_in;
    const Json *min, *max, *above, *below;
    Strings globs, under;
    pcre2_code *regex;
    bool regex_absolute; /* it starts with ^/ */
};

/* Adds a condition to `rule` for each argument that `args` tests. They point into `args`. */
bool conditions_read(Rule *rule, const Json *args, RuleError *error);
void condition_free(Condition *condition);
bool choices_have(const Choices *choices, const Json *value);
/* Appends a few words, such as `path under "src"`. The model reads them, so text other than folders
 * is left out: it may be the very secret that the rule guards. */
void condition_describe(const Condition *condition, Buf *out);
