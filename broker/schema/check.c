/* Applies compiled nodes to a value, within a budget. */
#include "broker/schema/failure.h"

#include <assert.h>

#define BYTES_PER_STEP 16
#define SORT_STEPS 4 /* for each item */

typedef struct DynamicScope {
    uint32_t resource;
    const struct DynamicScope *outer;
} DynamicScope;

typedef struct Validation {
    const Schema *schema;
    const DynamicScope *scope; /* the resources that were entered, innermost first */
    unsigned depth;
    int64_t steps; /* what is left */
    Matcher matcher;
    Buf scratch;
    /* A limit was reached. From then on all fails, so that `not` cannot turn it into a pass. */
    bool stopped;
    bool trusts_defaults; /* a required property may be absent if it has one */
    Failure failure;
} Validation;

/* One bit for each member or item that some rule evaluated. NULL where nothing will ask. */
typedef uint8_t Annotations;

static bool apply(Validation *check, const SchemaNode *node, const Json *value, Annotations *marks);

static bool fail(Validation *check, Failure failure) {
    if (!check->stopped)
        check->failure = failure;
    check->stopped |= failure.cause >= CAUSE_DEPTH;
    return false;
}

static bool broken(Validation *check, const SchemaRule *rule, const Json *value) {
    return fail(check, (Failure){CAUSE_RULE, .value = value, .rule = rule});
}

static bool spend(Validation *check, const Json *value, size_t steps) {
    check->steps -= (int64_t)steps;
    return (check->steps >= 0 && !check->stopped) ||
           fail(check, (Failure){CAUSE_STEPS, .value = value});
}

/* The steps that it takes to read all of a value once. */
static size_t bulk(const Json *value) {
    return value->span + value->len / BYTES_PER_STEP;
}

static size_t marks_bytes(const Json *value) {
    return value->count / 8 + 1;
}

static Annotations *marks_new(Validation *check, const Json *value) {
    check->steps -= value->count / 4; /* which also bounds the memory of nested ones */
    return xalloc(marks_bytes(value));
}

static void mark(Annotations *marks, size_t index) {
    if (marks)
        marks[index / 8] |= 1U << index % 8;
}

/* For a node whose failure is not the end: then its marks must not count. */
static bool attempt(Validation *check, const SchemaNode *node, const Json *value,
                    Annotations *marks) {
    if (!marks)
        return apply(check, node, value, NULL);
    AUTO_FREE Annotations *own = marks_new(check, value);
    if (!apply(check, node, value, own))
        return false;
    for (size_t i = 0; i < marks_bytes(value); i++)
        marks[i] |= own[i];
    return true;
}

/* ---- Rules on the value itself ---- */

static bool equal(Validation *check, const Json *value, const Json *other) {
    if (value->type != other->type || value->span != other->span)
        return false;
    size_t steps = value->type == JSON_STRING   ? MIN(bulk(value), bulk(other))
                   : value->type == JSON_NUMBER ? bulk(value) + bulk(other)
                                                : (bulk(value) + bulk(other)) * SORT_STEPS;
    return spend(check, value, steps) && json_equal(value, other);
}

static bool is_choice(Validation *check, const SchemaRule *rule, const Json *value) {
    if (!spend(check, value, bulk(value)))
        return false;
    uint64_t hash = measure_hash(value, &check->scratch);
    size_t low = 0, count = rule->source->count;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (rule->choices[middle].hash < hash)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count && rule->choices[low].hash == hash && spend(check, value, 1); low++)
        if (equal(check, value, rule->choices[low].value))
            return true;
    return false;
}

static bool is_within(Validation *check, const SchemaRule *rule, const Json *number) {
    if (!spend(check, number, bulk(number) + bulk(rule->source)))
        return false;
    int order = json_number_compare(number, rule->source);
    return rule->keyword == KEYWORD_MINIMUM             ? order >= 0
           : rule->keyword == KEYWORD_MAXIMUM           ? order <= 0
           : rule->keyword == KEYWORD_EXCLUSIVE_MINIMUM ? order > 0
                                                        : order < 0;
}

/* A character takes 1 to 12 bytes of JSON, so a count is seldom needed. */
static bool is_shorter(Validation *check, const Json *string, uint64_t length) {
    size_t bytes = string->len - 2;
    if (bytes < length || bytes / 12 >= length)
        return bytes < length;
    return spend(check, string, bulk(string)) && measure_length(string, &check->scratch) < length;
}

static bool matches(Validation *check, const Pattern *pattern, const Json *string) {
    if (!spend(check, string, string->escaped ? bulk(string) : 1))
        return false;
    PatternMatch match =
        matcher_search(&check->matcher, pattern, json_string(string, &check->scratch));
    if (match == MATCH_TOO_COSTLY)
        fail(check, (Failure){CAUSE_REGEX, .value = string});
    return match == MATCH_YES;
}

static bool holds(Validation *check, const SchemaRule *rule, const Json *value) {
    switch (rule->keyword) {
    case KEYWORD_CONST:
        return equal(check, value, rule->source);
    case KEYWORD_ENUM:
        return is_choice(check, rule, value);
    case KEYWORD_MULTIPLE_OF:
        return spend(check, value, 4 * bulk(value)) && measure_is_multiple(value, rule->divisor);
    case KEYWORD_MIN_LENGTH:
        return !is_shorter(check, value, rule->count);
    case KEYWORD_MAX_LENGTH:
        return is_shorter(check, value, (uint64_t)rule->count + 1);
    case KEYWORD_PATTERN:
        return matches(check, rule->pattern, value);
    case KEYWORD_MIN_ITEMS:
    case KEYWORD_MIN_PROPERTIES:
        return value->count >= rule->count;
    case KEYWORD_MAX_ITEMS:
    case KEYWORD_MAX_PROPERTIES:
        return value->count <= rule->count;
    case KEYWORD_NOT:
        return !apply(check, rule->node, value, NULL);
    default:
        return is_within(check, rule, value);
    }
}

/* ---- Arrays ---- */

static bool apply_items(Validation *check, const SchemaRule *rule, const Json *array,
                        Annotations *marks) {
    const SchemaNodes *first = rule->items.first;
    size_t index = 0;
    JSON_EACH (item, array) {
        const SchemaNode *node =
            first && index < first->count ? first->data[index] : rule->items.rest;
        if (!node)
            break;
        if (!apply(check, node, item, NULL))
            return false;
        mark(marks, index++);
    }
    return true;
}

static bool apply_contains(Validation *check, const SchemaRule *rule, const Json *array,
                           Annotations *marks) {
    size_t index = 0, found = 0;
    bool needs_all = marks || rule->contains.max < array->count;
    JSON_EACH (item, array) {
        if (check->stopped || (!needs_all && found >= rule->contains.min))
            break;
        if (apply(check, rule->contains.node, item, NULL)) {
            mark(marks, index);
            found++;
        }
        index++;
    }
    return (found >= rule->contains.min && found <= rule->contains.max) ||
           broken(check, rule, array);
}

static bool apply_unique(Validation *check, const SchemaRule *rule, const Json *array) {
    if (array->count < 2)
        return true;
    if (!spend(check, array, bulk(array) + (size_t)array->count * SORT_STEPS))
        return false;
    AUTO_FREE Hashed *items = xrealloc(NULL, array->count, sizeof(Hashed));
    measure_hash_items(array, items, &check->scratch);
    for (size_t later = 1; later < array->count; later++) {
        const Json *item = items[later].value;
        for (size_t i = later; i-- > 0 && items[i].hash == items[later].hash;)
            if (!spend(check, item, 1) || equal(check, item, items[i].value))
                return fail(check, (Failure){CAUSE_RULE, 0, item, rule, items[i].value});
    }
    return true;
}

/* ---- Objects ---- */

static const Property *find_property(const Members *members, const Json *key) {
    for (size_t low = 0, high = members->count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = json_string_compare(key, members->data[middle].name);
        if (order == 0)
            return &members->data[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

static bool is_needed(const Validation *check, const Property *property) {
    return property->required && !(check->trusts_defaults && property->has_default);
}

static bool fail_missing(Validation *check, const SchemaRule *rule, const Json *object) {
    const Members *members = rule->members;
    spend(check, object, object->count + members->count / 4);
    AUTO_FREE bool *present = xalloc(members->count);
    JSON_EACH_MEMBER (key, value, object) {
        const Property *property = find_property(members, key);
        if (property)
            present[property - members->data] = true;
    }
    size_t missing = 0;
    while (present[missing] || !is_needed(check, &members->data[missing]))
        missing++;
    return fail(check, (Failure){CAUSE_RULE, 0, object, rule, members->data[missing].name});
}

/* `node` is what `properties` has for this key. Sets *evaluated if any node applied. */
static bool apply_member(Validation *check, const Members *members, const SchemaNode *node,
                         const Json *key, bool *evaluated) {
    *evaluated = node != NULL;
    if (node && !apply(check, node, key + 1, NULL))
        return false;
    for (size_t i = 0; i < members->pattern_count && !check->stopped; i++) {
        if (!matches(check, members->patterns[i].pattern, key))
            continue;
        *evaluated = true;
        if (!apply(check, members->patterns[i].node, key + 1, NULL))
            return false;
    }
    if (*evaluated || !members->others)
        return true;
    *evaluated = true;
    return apply(check, members->others, key + 1, NULL);
}

static bool apply_properties(Validation *check, const SchemaRule *rule, const Json *object,
                             Annotations *marks) {
    const Members *members = rule->members;
    size_t index = 0, required = 0;
    JSON_EACH_MEMBER (key, value, object) {
        const Property *property = find_property(members, key);
        bool evaluated;
        if (!spend(check, key, bulk(key)) ||
            !apply_member(check, members, property ? property->node : NULL, key, &evaluated))
            return false;
        required += property && is_needed(check, property); /* no key comes twice */
        mark(evaluated ? marks : NULL, index++);
    }
    size_t excused = check->trusts_defaults ? members->defaulted_count : 0;
    return required + excused == members->required_count || fail_missing(check, rule, object);
}

static bool apply_names(Validation *check, const SchemaNode *node, const Json *object) {
    JSON_EACH_MEMBER (key, value, object) {
        if (!apply(check, node, key, NULL)) {
            check->failure.in_name = true;
            return false;
        }
    }
    return true;
}

static bool apply_dependencies(Validation *check, const SchemaRule *rule, const Json *object,
                               Annotations *marks) {
    JSON_EACH_MEMBER (key, value, object) {
        const Property *property = find_property(rule->members, key);
        if (!spend(check, key, bulk(key)) ||
            (property && !apply(check, property->node, object, marks)))
            return false;
    }
    return true;
}

static bool apply_unevaluated(Validation *check, const SchemaNode *node, const Json *parent,
                              const Annotations *marks) {
    assert(marks); /* from apply_closed() */
    const Json *child = parent + 1;
    for (size_t index = 0; index < parent->count; index++, child += child->span) {
        child += parent->type == JSON_OBJECT;
        if (!(marks[index / 8] >> index % 8 & 1) && !apply(check, node, child, NULL))
            return false;
    }
    return true;
}

/* ---- Combining nodes ---- */

/* How likely it is that the alternative which failed like this is the one that was meant. */
static int closeness(const Failure *failure, const Json *value) {
    if (failure->cause == CAUSE_TYPE)
        return failure->value == value ? 0 : failure->types ? 3 : 2;
    if (failure->cause != CAUSE_RULE)
        return 3;
    Keyword keyword = failure->rule->keyword;
    return keyword == KEYWORD_CONST || keyword == KEYWORD_ENUM ? 1 : 3;
}

typedef struct Closest {
    Failure failure;
    int rank;
    size_t count; /* of failures with that rank */
} Closest;

static void closest_add(Closest *closest, const Failure *failure, const Json *value) {
    int rank = closeness(failure, value);
    if (closest->count == 0 || rank > closest->rank) {
        *closest = (Closest){*failure, rank, 1};
    } else if (rank == closest->rank) {
        closest->count++;
        closest->failure.types |= rank == 0 ? failure->types : 0;
    }
}

static bool apply_alternatives(Validation *check, const SchemaRule *rule, const Json *value,
                               Annotations *marks) {
    Closest closest = {0};
    size_t fits = 0;
    for (size_t i = 0; i < rule->nodes->count && !check->stopped; i++) {
        if (!attempt(check, rule->nodes->data[i], value, marks))
            closest_add(&closest, &check->failure, value);
        else if (++fits > 1 && rule->keyword == KEYWORD_ONE_OF)
            return fail(check, (Failure){CAUSE_AMBIGUOUS, .value = value});
        else if (rule->keyword == KEYWORD_ANY_OF && !marks)
            break;
    }
    if (fits > 0)
        return true;
    /* Where several wanted another constant, naming one of them would mislead. */
    if (closest.count == 0 || (closest.rank == 1 && closest.count > 1))
        return broken(check, rule, value);
    closest.failure.closest |= closest.rank > 0 && rule->nodes->count > 1;
    return fail(check, closest.failure);
}

static bool apply_all(Validation *check, const SchemaNodes *nodes, const Json *value,
                      Annotations *marks) {
    for (size_t i = 0; i < nodes->count; i++)
        if (!apply(check, nodes->data[i], value, marks))
            return false;
    return true;
}

static bool apply_condition(Validation *check, const SchemaNodes *nodes, const Json *value,
                            Annotations *marks) {
    const SchemaNode *branch = nodes->data[attempt(check, nodes->data[0], value, marks) ? 1 : 2];
    return !branch || apply(check, branch, value, marks);
}

static const SchemaNode *dynamic_target(Validation *check, const SchemaRule *rule) {
    const SchemaNode *outermost = rule->dynamic.initial;
    for (const DynamicScope *scope = check->scope; scope; scope = scope->outer, check->steps -= 2)
        outermost = map_get(&check->schema->dynamic_anchors,
                            ANCHOR_KEY(scope->resource, rule->dynamic.name))
                        ?: outermost;
    return outermost;
}

static bool apply_rule(Validation *check, const SchemaNode *node, const SchemaRule *rule,
                       const Json *value, Annotations *marks) {
    switch (rule->keyword) {
    case KEYWORD_ITEMS:
        return apply_items(check, rule, value, marks);
    case KEYWORD_CONTAINS:
        return apply_contains(check, rule, value, node->contains_marks ? marks : NULL);
    case KEYWORD_UNIQUE_ITEMS:
        return apply_unique(check, rule, value);
    case KEYWORD_PROPERTIES:
        return apply_properties(check, rule, value, marks);
    case KEYWORD_PROPERTY_NAMES:
        return apply_names(check, rule->node, value);
    case KEYWORD_DEPENDENCIES:
        return apply_dependencies(check, rule, value, marks);
    case KEYWORD_REF:
        return apply(check, rule->node, value, marks);
    case KEYWORD_DYNAMIC_REF:
        return apply(check, dynamic_target(check, rule), value, marks);
    case KEYWORD_ALL_OF:
        return apply_all(check, rule->nodes, value, marks);
    case KEYWORD_ANY_OF:
    case KEYWORD_ONE_OF:
        return apply_alternatives(check, rule, value, marks);
    case KEYWORD_IF:
        return apply_condition(check, rule->nodes, value, marks);
    case KEYWORD_UNEVALUATED_ITEMS:
    case KEYWORD_UNEVALUATED_PROPERTIES:
        return apply_unevaluated(check, rule->node, value, marks);
    default:
        return holds(check, rule, value) || broken(check, rule, value);
    }
}

static bool apply_rules(Validation *check, const SchemaNode *node, const Json *value,
                        Annotations *marks) {
    for (const SchemaRule *rule = node->rules; rule < node->rules + node->rule_count; rule++)
        if ((rule->types & TYPE_BIT(value->type)) &&
            (!apply_rule(check, node, rule, value, marks) || check->stopped))
            return false;
    return true;
}

/* An `unevaluated` rule sees only its own node's marks, and leaves nothing unevaluated. */
static bool apply_closed(Validation *check, const SchemaNode *node, const Json *value,
                         Annotations *marks) {
    AUTO_FREE Annotations *own = marks_new(check, value);
    if (marks)
        memset(marks, 0xff, marks_bytes(value));
    return apply_rules(check, node, value, own);
}

static bool has_type(Validation *check, unsigned types, const Json *value) {
    return (types & TYPE_BIT(value->type)) ||
           ((types & TYPE_INTEGER) && value->type == JSON_NUMBER &&
            spend(check, value, value->len / BYTES_PER_STEP) && json_is_integer(value));
}

static bool apply(Validation *check, const SchemaNode *node, const Json *value,
                  Annotations *marks) {
    if (!spend(check, value, 1))
        return false;
    if (check->depth == SCHEMA_MAX_DEPTH)
        return fail(check, (Failure){CAUSE_DEPTH, .value = value});
    if (!has_type(check, node->types, value))
        return fail(check, (Failure){CAUSE_TYPE, node->types, value});
    if (node->rule_count == 0)
        return true;

    const DynamicScope scope = {node->resource, check->scope};
    if (!scope.outer || scope.outer->resource != scope.resource)
        check->scope = &scope;
    check->depth++;
    bool fits = node->closed_types & TYPE_BIT(value->type) ? apply_closed(check, node, value, marks)
                                                           : apply_rules(check, node, value, marks);
    check->depth--;
    check->scope = scope.outer;
    return fits;
}

static bool validate(const Schema *schema, const Json *value, bool trusts_defaults, Buf *why) {
    int64_t steps = SCHEMA_BASE_STEPS + (int64_t)value->span * SCHEMA_STEPS_PER_NODE + value->len;
    Validation check = {
        .schema = schema,
        .trusts_defaults = trusts_defaults,
        .steps = MIN(steps, SCHEMA_MAX_STEPS),
        .matcher.work = SCHEMA_BASE_REGEX_WORK + (int64_t)value->len * SCHEMA_REGEX_WORK_PER_BYTE,
    };
    bool fits = apply(&check, schema->root, value, NULL);
    if (!fits)
        failure_put(why, value, &check.failure);
    matcher_clear(&check.matcher);
    buf_clear(&check.scratch);
    return fits;
}

bool schema_check(const Schema *schema, const Json *value, Buf *why) {
    return validate(schema, value, false, why);
}

bool schema_check_arguments(const Schema *schema, const Json *value, Buf *why) {
    /* The strict check comes first, since `oneOf` and `not` turn leniency into a refusal. */
    SCOPED(Buf) ignored = {0};
    return (schema->requires_defaulted && validate(schema, value, false, &ignored)) ||
           validate(schema, value, true, why);
}
