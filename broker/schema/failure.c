#include "broker/schema/failure.h"

#include "broker/schema/where.h"

#define MAX_QUOTE_BYTES 1024

void types_put(Buf *out, unsigned types) {
    static const unsigned order[] = {
        TYPE_BIT(JSON_STRING), TYPE_BIT(JSON_NUMBER), TYPE_INTEGER,       TYPE_BIT(JSON_BOOL),
        TYPE_BIT(JSON_ARRAY),  TYPE_BIT(JSON_OBJECT), TYPE_BIT(JSON_NULL)};
    if (types & TYPE_BIT(JSON_NUMBER))
        types &= ~TYPE_INTEGER;
    for (size_t i = 0; i < COUNT(order); i++) {
        if (!(types & order[i]))
            continue;
        types &= ~order[i];
        buf_puts(out, order[i] == TYPE_INTEGER ? "integer"
                                               : json_type_name((JsonType)__builtin_ctz(order[i])));
        buf_puts(out, !types ? "" : types & (types - 1) ? ", " : " or ");
    }
}

/* The words before and after the keyword's own value. */
static const char *const phrases[KEYWORD_COUNT][2] = {
    [KEYWORD_CONST] = {"must be ", ""},
    [KEYWORD_ENUM] = {"must be one of ", ""},
    [KEYWORD_MINIMUM] = {"must be at least ", ""},
    [KEYWORD_MAXIMUM] = {"must be at most ", ""},
    [KEYWORD_EXCLUSIVE_MINIMUM] = {"must be greater than ", ""},
    [KEYWORD_EXCLUSIVE_MAXIMUM] = {"must be less than ", ""},
    [KEYWORD_MULTIPLE_OF] = {"must be a multiple of ", ""},
    [KEYWORD_MIN_LENGTH] = {"must have at least ", " character(s)"},
    [KEYWORD_MAX_LENGTH] = {"must have at most ", " character(s)"},
    [KEYWORD_MIN_ITEMS] = {"must have at least ", " item(s)"},
    [KEYWORD_MAX_ITEMS] = {"must have at most ", " item(s)"},
    [KEYWORD_MIN_PROPERTIES] = {"must have at least ", " member(s)"},
    [KEYWORD_MAX_PROPERTIES] = {"must have at most ", " member(s)"},
    [KEYWORD_PATTERN] = {"must match the pattern ", ""},
    [KEYWORD_CONTAINS] = {" item(s) fitting ", ""},
    [KEYWORD_NOT] = {"must not fit ", ""},
    [KEYWORD_ANY_OF] = {"must fit at least one of ", ""},
    [KEYWORD_ONE_OF] = {"must fit exactly one of ", ""},
};

static void put_rule(Buf *out, const Json *root, const Failure *failure) {
    const SchemaRule *rule = failure->rule;
    if (rule->keyword == KEYWORD_PROPERTIES) {
        buf_puts(out, "lacks the required property ");
        where_quote(out, json_raw(failure->other), MAX_QUOTE_BYTES);
        return;
    }
    if (rule->keyword == KEYWORD_UNIQUE_ITEMS) {
        buf_puts(out, "must be unique, but equals the item ");
        where_put(out, root, failure->other);
        return;
    }
    if (rule->keyword == KEYWORD_CONTAINS && rule->contains.max == UINT32_MAX)
        buf_printf(out, "must have at least %u", rule->contains.min);
    else if (rule->keyword == KEYWORD_CONTAINS)
        buf_printf(out, "must have %u to %u", rule->contains.min, rule->contains.max);
    buf_puts(out, phrases[rule->keyword][0]);
    where_quote(out, json_raw(rule->source), MAX_QUOTE_BYTES);
    buf_puts(out, phrases[rule->keyword][1]);
}

static void put_type(Buf *out, const Failure *failure) {
    if (failure->types == 0) {
        buf_puts(out, "is not allowed");
        return;
    }
    buf_puts(out, "must be of type ");
    types_put(out, failure->types);
    buf_printf(out, ", not %s", json_type_name(failure->value->type));
}

void failure_put(Buf *out, const Json *root, const Failure *failure) {
    where_put(out, root, failure->value);
    buf_puts(out, failure->in_name ? ": the name " : ": ");
    switch (failure->cause) {
    case CAUSE_TYPE:
        put_type(out, failure);
        break;
    case CAUSE_RULE:
        put_rule(out, root, failure);
        break;
    case CAUSE_AMBIGUOUS:
        buf_puts(out, "must fit exactly one of the alternatives in oneOf, but fits several");
        break;
    case CAUSE_DEPTH:
        buf_printf(out, "cannot be checked: the schema applies more than %d levels deep",
                   SCHEMA_MAX_DEPTH);
        break;
    case CAUSE_STEPS:
        buf_puts(out, "cannot be checked: the schema takes too many steps");
        break;
    case CAUSE_REGEX:
        buf_puts(out, "cannot be checked: the schema's patterns take too much work");
        break;
    }
    if (failure->closest)
        buf_puts(out, " (in the closest of the schema's alternatives)");
}
