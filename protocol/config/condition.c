#include "protocol/config/condition.h"

#include "protocol/config/rule_read.h"
#include "protocol/config/suggest.h"
#include "protocol/json/splice.h"

static const char *const tests[] = {"equals", "in",  "notIn", "glob",  "regex", "under",
                                    "min",    "max", "above", "below", NULL};

void condition_free(Condition *condition) {
    if (!condition)
        return;
    free(condition->key);
    vec_clear(&condition->equals);
    vec_clear(&condition->in);
    vec_clear(&condition->not_in);
    strings_clear(&condition->globs);
    strings_clear(&condition->under);
    pcre2_code_free(condition->regex);
    free(condition);
}

static int compare_choices(const void *left, const void *right) {
    const Json *a = *(const Json *const *)left, *b = *(const Json *const *)right;
    return a->type != b->type       ? a->type - b->type
           : a->type == JSON_STRING ? json_string_compare(a, b)
           : a->type == JSON_NUMBER ? json_number_compare(a, b)
                                    : json_is_true(a) - json_is_true(b);
}

bool choices_have(const Choices *choices, const Json *value) {
    return bsearch((const void *)&value, (const void *)choices->data, choices->count,
                   sizeof(*choices->data), compare_choices);
}

static bool add_choice(Choices *choices, const Json *node, RuleError *error) {
    AUTO_FREE char *text = json_cstring(node);
    if (json_is(node, JSON_ARRAY) || json_is(node, JSON_OBJECT))
        return rule_fail(error, node,
                         "expected a string, number, boolean or null; for a choice of values "
                         "write {\"in\": [...]}");
    if (json_is(node, JSON_STRING) && !text)
        return rule_fail(error, node, "a string in a rule must have no NUL or lone surrogate");
    vec_push(choices, node);
    choices->types |= 1U << node->type;
    return true;
}

static bool read_choices(Choices *out, const Json *source, const char *test, RuleError *error) {
    const Json *list = json_get(source, test);
    if (!list)
        return true;
    if (!json_first(list, JSON_ARRAY))
        return rule_fail(error, list, "\"%s\" must be a list of at least one value", test);
    JSON_EACH (item, list)
        if (!add_choice(out, item, error))
            return false;
    qsort((void *)out->data, out->count, sizeof(*out->data), compare_choices);
    return true;
}

static bool read_bound(const Json **out, const Json *source, const char *test, RuleError *error) {
    *out = json_get(source, test);
    if (*out && !json_is(*out, JSON_NUMBER))
        return rule_fail(error, *out, "\"%s\" must be a number", test);
    return true;
}

static bool check_range(const Json *low, const Json *high, bool closed, RuleError *error) {
    if (low && high && json_number_compare(low, high) >= closed)
        return rule_fail(error, high,
                         "no number lies in this range; for the numbers outside a range, write "
                         "one rule for each side");
    return true;
}

static bool read_range(Condition *condition, RuleError *error) {
    const Json *source = condition->source;
    return read_bound(&condition->min, source, "min", error) &&
           read_bound(&condition->max, source, "max", error) &&
           read_bound(&condition->above, source, "above", error) &&
           read_bound(&condition->below, source, "below", error) &&
           check_range(condition->min, condition->max, true, error) &&
           check_range(condition->min, condition->below, false, error) &&
           check_range(condition->above, condition->max, false, error) &&
           check_range(condition->above, condition->below, false, error);
}

/* A variable left as text would make a deny match nothing, so any but the workspace is an error. */
static bool read_places(Strings *out, const Json *node, const char *what, RuleError *error) {
    if (!rule_read_texts(out, node, what, error))
        return false;
    VEC_EACH (place, out) {
        LIST_EACH (variable, LIST("${workspace}", "${workspaceFolder}"))
            if (starts_with(*place, variable)) {
                AUTO_FREE char *before = *place;
                *place = xprintf(".%s", before + strlen(variable));
            }
        if (strstr(*place, "${"))
            return rule_fail(error, node,
                             "%s takes no variable but a leading ${workspace}; write ~ for home",
                             what);
    }
    return true;
}

static bool read_regex(Condition *condition, const Json *node, RuleError *error) {
    if (!node)
        return true;
    AUTO_FREE char *pattern = rule_read_text(node, "\"regex\"", error);
    if (!pattern)
        return false;
    /* The callouts let a match count all of its work. */
    uint32_t options =
        PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    int code;
    PCRE2_SIZE offset;
    condition->regex_absolute = starts_with(pattern, "^/");
    condition->regex =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &code, &offset, NULL);
    if (condition->regex)
        return true;
    PCRE2_UCHAR cause[160];
    pcre2_get_error_message(code, cause, sizeof(cause));
    return rule_fail(error, node, "bad regex at offset %zu: %s", offset, (const char *)cause);
}

static bool read_tests(Condition *condition, RuleError *error) {
    const Json *source = condition->source;
    if (!json_is(source, JSON_OBJECT))
        return add_choice(&condition->equals, source, error);
    if (source->count == 0)
        return rule_fail(error, source, "this tests nothing; write a test such as {\"equals\": 1}");
    const Json *equals = json_get(source, "equals");
    return rule_read_exact_keys(source, "an argument's tests", tests, error) &&
           (!equals || add_choice(&condition->equals, equals, error)) &&
           read_choices(&condition->in, source, "in", error) &&
           read_choices(&condition->not_in, source, "notIn", error) &&
           read_range(condition, error) &&
           read_places(&condition->globs, json_get(source, "glob"), "\"glob\"", error) &&
           read_places(&condition->under, json_get(source, "under"), "\"under\"", error) &&
           read_regex(condition, json_get(source, "regex"), error);
}

/* An object holds nested arguments unless one of its keys is a test. */
static bool is_nested(const Json *value) {
    LIST_EACH (test, tests)
        if (json_get(value, test))
            return false;
    return json_first(value, JSON_OBJECT) != NULL;
}

/* What other rule languages call our tests. Read as nested arguments, they would test nothing. */
static const char *test_meant_by(const char *name, const Json *value) {
    static const struct {
        const char *ours, *theirs[7];
    } spellings[] = {
        {"\"equals\"", {"eq", "const", "is"}},
        {"\"in\"", {"enum", "oneOf", "anyOf"}},
        {"\"notIn\"", {"nin", "ne", "neq", "not", "notEquals", "noneOf"}},
        {"\"glob\"", {"like", "prefix", "suffix", "startsWith", "endsWith"}},
        {"\"regex\"", {"pattern", "match", "matches", "contains"}},
        {"\"under\"", {"within", "inside"}},
        {"\"min\"", {"minimum", "gte", "ge", ">=", "atLeast"}},
        {"\"max\"", {"maximum", "lte", "le", "<=", "atMost"}},
        {"\"above\"", {"gt", ">", "exclusiveMinimum", "greaterThan"}},
        {"\"below\"", {"lt", "<", "exclusiveMaximum", "lessThan"}},
    };
    if (list_has(LIST("range", "between"), name))
        return "\"min\" and \"max\", as in {\"min\": 1, \"max\": 9}";
    /* With tests of its own, "pattern" is plainly an argument. */
    if (json_is(value, JSON_OBJECT) && !streq(name, "not"))
        return NULL;
    for (size_t i = 0; i < COUNT(spellings); i++)
        if (list_has(spellings[i].theirs, name + (name[0] == '$')))
            return spellings[i].ours;
    return NULL;
}

/* Short names such as "id" lie one edit from "in" by chance, so there only case counts. */
static bool check_not_misspelt(const Json *key, const char *name, const char *dotted,
                               RuleError *error) {
    const char *nearest = suggest_nearest(str(name), tests);
    const char *meant = test_meant_by(name, key + 1);
    if (!meant && suggest_distance(str(name + (name[0] == '$')), nearest) > (strlen(nearest) > 3))
        return true;
    AUTO_FREE char *quoted = xprintf("\"%s\"", nearest);
    return rule_fail(error, key,
                     "unknown test \"%s\"; did you mean %s? For a nested argument of that "
                     "name, write \"%s\" as one key",
                     name, meant ? meant : quoted, dotted);
}

static bool read_members(Rule *rule, const Json *object, const char *parent, RuleError *error) {
    JSON_EACH_MEMBER (key, value, object) {
        AUTO_FREE char *name = rule_read_text(key, "an argument's name", error);
        if (!name)
            return false;
        AUTO_FREE char *dotted = parent ? xprintf("%s.%s", parent, name) : xstrdup(name);
        if (parent && !check_not_misspelt(key, name, dotted, error))
            return false;
        if (is_nested(value)) {
            if (!read_members(rule, value, dotted, error))
                return false;
            continue;
        }
        Condition *condition = *vec_push(&rule->conditions, NEW(Condition));
        condition->key = steal(&dotted);
        condition->source = value;
        if (!read_tests(condition, error))
            return false;
    }
    return true;
}

bool conditions_read(Rule *rule, const Json *args, RuleError *error) {
    if (args && !json_is(args, JSON_OBJECT))
        return rule_fail(error, args,
                         "\"args\" must be an object, such as {\"path\": {\"under\": \"src\"}}");
    return read_members(rule, args, NULL, error);
}

static void describe_test(Buf *out, const char *test, const Json *operand) {
    buf_printf(out, " %s ", test);
    if (operand->type < JSON_STRING || streq(test, "under"))
        json_put_compact(out, operand);
    else
        buf_puts(out, "...");
}

void condition_describe(const Condition *condition, Buf *out) {
    buf_puts(out, condition->key);
    if (condition->source->type != JSON_OBJECT)
        describe_test(out, "equals", condition->source);
    LIST_EACH (test, tests)
        if (json_get(condition->source, test))
            describe_test(out, test, json_get(condition->source, test));
}
