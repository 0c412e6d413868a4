/* Turns a schema's JSON into nodes. Only what the root can reach is compiled, each part once. */
#include "broker/schema/node.h"
#include "broker/schema/resolver.h"
#include "broker/schema/where.h"

typedef struct CompileJob {
    SchemaNode *node;
    const Json *source;
    const Resource *resource;
} CompileJob;

/* After a failure the rest of the current node is still built, and then thrown away. */
typedef struct Compiler {
    Schema *schema;
    SchemaResolver resolver;
    SchemaNode **nodes; /* by position in the source */
    VEC(CompileJob) jobs;
    Map anchor_names; /* to the first string that has the name */
    Buf scratch;
    bool failed;
    Error *error;

    CompileJob job;
    Keywords keywords;
    SchemaRule *rules;
} Compiler;

#define REFUSE(c, node, ...)                                                                       \
    ((c)->failed =                                                                                 \
         (c)->failed || !where_refuse((c)->error, (c)->resolver.source, node, __VA_ARGS__))

static void *allocate(Compiler *c, size_t size) {
    return *vec_push(&c->schema->blocks, xalloc(size));
}

static const SchemaNode *node_within(Compiler *c, const Json *source, const Resource *resource) {
    SchemaNode **node = &c->nodes[source - c->resolver.source];
    if (!*node) {
        *node = allocate(c, sizeof(SchemaNode));
        vec_push(&c->jobs,
                 (CompileJob){*node, source, resolver_resource(&c->resolver, source) ?: resource});
    }
    return *node;
}

static const SchemaNode *subschema(Compiler *c, const Json *source) {
    return source ? node_within(c, source, c->job.resource) : NULL;
}

static SchemaNodes *nodes_new(Compiler *c, size_t room) {
    return allocate(c, sizeof(SchemaNodes) + room * sizeof(SchemaNode *));
}

static const SchemaNodes *subschemas(Compiler *c, const Json *array) {
    SchemaNodes *nodes = nodes_new(c, array->count);
    JSON_EACH (item, array)
        nodes->data[nodes->count++] = subschema(c, item);
    return nodes;
}

static const Pattern *pattern_for(Compiler *c, const Json *source) {
    Error cause;
    if (c->failed)
        return NULL;
    Pattern *pattern = pattern_compile(json_string(source, &c->scratch), &cause);
    if (!pattern) {
        REFUSE(c, source, "the pattern does not compile: %s", cause.text);
        return NULL;
    }
    c->schema->regex_bytes += pattern_bytes(pattern);
    if (c->schema->regex_bytes > SCHEMA_MAX_REGEX_BYTES)
        REFUSE(c, source, "the patterns compile to more than %zu bytes", SCHEMA_MAX_REGEX_BYTES);
    return *vec_push(&c->schema->patterns, pattern);
}

static uint32_t count_of(const Json *number, uint32_t otherwise) {
    double count = json_double(number, otherwise);
    return count < UINT32_MAX ? (uint32_t)count : UINT32_MAX;
}

static unsigned type_named(Compiler *c, const Json *name) {
    for (JsonType type = JSON_NULL; type <= JSON_OBJECT; type++)
        if (json_string_is(name, json_type_name(type)))
            return TYPE_BIT(type) | (type == JSON_NUMBER ? TYPE_INTEGER : 0);
    if (!json_string_is(name, "integer"))
        REFUSE(c, name, "must be null, boolean, integer, number, string, array or object");
    return TYPE_INTEGER;
}

static unsigned types_named(Compiler *c, const Json *names) {
    if (!json_is(names, JSON_ARRAY))
        return names ? type_named(c, names) : TYPES_ANY;
    unsigned types = 0;
    JSON_EACH (name, names)
        types |= type_named(c, name);
    return types;
}

static int property_compare(const void *a, const void *b) {
    return json_string_compare(((const Property *)a)->name, ((const Property *)b)->name);
}

/* Sorts by name, and joins the entries that share one. */
static void members_sort(Members *members) {
    qsort(members->data, members->count, sizeof(Property), property_compare);
    uint32_t kept = 0;
    for (size_t i = 0; i < members->count; i++) {
        Property next = members->data[i];
        if (kept > 0 && property_compare(&members->data[kept - 1], &next) == 0) {
            Property same = members->data[--kept];
            members->required_count -= same.required;
            next = (Property){next.name, next.node ?: same.node, next.required || same.required,
                              next.has_default || same.has_default};
        }
        members->required_count += next.required;
        members->data[kept++] = next;
    }
    members->count = kept;
}

static Members *members_new(Compiler *c, size_t room) {
    return allocate(c, sizeof(Members) + room * sizeof(Property));
}

static Members *members_of(Compiler *c, const Json *properties, const Json *required) {
    Members *members =
        members_new(c, (properties ? properties->count : 0) + (required ? required->count : 0));
    JSON_EACH_MEMBER (name, source, properties)
        members->data[members->count++] =
            (Property){name, subschema(c, source), .has_default = json_get(source, "default")};
    JSON_EACH (name, required)
        if (name->type == JSON_STRING)
            members->data[members->count++] = (Property){name, NULL, true};
        else
            REFUSE(c, name, "must be a property's name");
    members_sort(members);
    for (size_t i = 0; i < members->count; i++)
        members->defaulted_count += members->data[i].required && members->data[i].has_default;
    c->schema->requires_defaulted |= members->defaulted_count > 0;
    return members;
}

static SchemaRule *add_rule(Compiler *c, Keyword keyword, unsigned types) {
    SchemaRule *rule = &c->rules[c->job.node->rule_count++];
    *rule = (SchemaRule){.keyword = keyword, .types = types, .source = c->keywords.value[keyword]};
    return rule;
}

/* NULL if the schema lacks the keyword. */
static SchemaRule *add_given(Compiler *c, Keyword keyword, unsigned types) {
    return c->keywords.value[keyword] ? add_rule(c, keyword, types) : NULL;
}

static void add_counts(Compiler *c, Keyword min, Keyword max, JsonType type) {
    SchemaRule *rule;
    if ((rule = add_given(c, min, TYPE_BIT(type))))
        rule->count = count_of(rule->source, 0);
    if ((rule = add_given(c, max, TYPE_BIT(type))))
        rule->count = count_of(rule->source, 0);
}

static void add_bounds(Compiler *c, Keyword inclusive, Keyword exclusive) {
    const Json *flag = c->keywords.value[exclusive];
    SchemaRule *rule = add_given(c, inclusive, TYPE_BIT(JSON_NUMBER));
    if (rule && json_is_true(flag))
        rule->keyword = exclusive;
    if (json_is(flag, JSON_NUMBER))
        add_rule(c, exclusive, TYPE_BIT(JSON_NUMBER));
}

static unsigned type_of(const Json *value) {
    if (json_is_integer(value))
        return TYPE_INTEGER;
    return TYPE_BIT(value->type) | (value->type == JSON_NUMBER ? TYPE_INTEGER : 0);
}

static void add_scalar_rules(Compiler *c) {
    SchemaRule *rule;
    if ((rule = add_given(c, KEYWORD_CONST, TYPES_ANY)))
        rule->value_types = type_of(rule->source);
    if ((rule = add_given(c, KEYWORD_ENUM, TYPES_ANY))) {
        Hashed *choices = allocate(c, rule->source->count * sizeof(Hashed));
        measure_hash_items(rule->source, choices, &c->scratch);
        rule->choices = choices;
        JSON_EACH (choice, rule->source)
            rule->value_types |= type_of(choice);
    }
    add_bounds(c, KEYWORD_MINIMUM, KEYWORD_EXCLUSIVE_MINIMUM);
    add_bounds(c, KEYWORD_MAXIMUM, KEYWORD_EXCLUSIVE_MAXIMUM);
    if ((rule = add_given(c, KEYWORD_MULTIPLE_OF, TYPE_BIT(JSON_NUMBER))) &&
        !measure_divisor(rule->source, &rule->divisor))
        REFUSE(c, rule->source, "must be above 0, with at most %d significant digits",
               SCHEMA_MAX_DIVISOR_DIGITS);
    add_counts(c, KEYWORD_MIN_LENGTH, KEYWORD_MAX_LENGTH, JSON_STRING);
    if ((rule = add_given(c, KEYWORD_PATTERN, TYPE_BIT(JSON_STRING))))
        rule->pattern = pattern_for(c, rule->source);
}

static void add_array_rules(Compiler *c) {
    const Json *const *given = c->keywords.value;
    add_counts(c, KEYWORD_MIN_ITEMS, KEYWORD_MAX_ITEMS, JSON_ARRAY);
    const Json *first = given[KEYWORD_PREFIX_ITEMS], *rest = given[KEYWORD_ITEMS];
    if (!first && json_is(rest, JSON_ARRAY)) {
        first = rest;
        rest = given[KEYWORD_ADDITIONAL_ITEMS];
    }
    SchemaRule *rule;
    if (first || rest) {
        rule = add_rule(c, KEYWORD_ITEMS, TYPE_BIT(JSON_ARRAY));
        rule->items.first = first ? subschemas(c, first) : NULL;
        rule->items.rest = subschema(c, rest);
    }
    if ((rule = add_given(c, KEYWORD_CONTAINS, TYPE_BIT(JSON_ARRAY)))) {
        rule->contains.node = subschema(c, rule->source);
        rule->contains.min = count_of(given[KEYWORD_MIN_CONTAINS], 1);
        rule->contains.max = count_of(given[KEYWORD_MAX_CONTAINS], UINT32_MAX);
    }
    if (json_is_true(given[KEYWORD_UNIQUE_ITEMS]))
        add_rule(c, KEYWORD_UNIQUE_ITEMS, TYPE_BIT(JSON_ARRAY));
}

static void add_properties(Compiler *c) {
    const Json *const *given = c->keywords.value, *patterns = given[KEYWORD_PATTERN_PROPERTIES];
    Members *members = members_of(c, given[KEYWORD_PROPERTIES], given[KEYWORD_REQUIRED]);
    members->others = subschema(c, given[KEYWORD_ADDITIONAL_PROPERTIES]);
    if (patterns)
        members->patterns = allocate(c, patterns->count * sizeof(PatternProperty));
    JSON_EACH_MEMBER (key, source, patterns)
        members->patterns[members->pattern_count++] =
            (PatternProperty){pattern_for(c, key), subschema(c, source)};
    add_rule(c, KEYWORD_PROPERTIES, TYPE_BIT(JSON_OBJECT))->members = members;
}

/* What {"required": names} compiles to. */
static const SchemaNode *node_requiring(Compiler *c, const Json *names) {
    SchemaRule *rule = allocate(c, sizeof(SchemaRule));
    *rule = (SchemaRule){KEYWORD_PROPERTIES, TYPE_BIT(JSON_OBJECT),
                         .members = members_of(c, NULL, names)};
    SchemaNode *node = allocate(c, sizeof(SchemaNode));
    *node = (SchemaNode){rule, c->job.node->resource, .rule_count = 1, .types = TYPES_ANY};
    return node;
}

static void add_dependencies(Compiler *c, Keyword keyword) {
    SchemaRule *rule = add_given(c, keyword, TYPE_BIT(JSON_OBJECT));
    if (!rule)
        return;
    Members *members = members_new(c, rule->source->count);
    JSON_EACH_MEMBER (name, source, rule->source)
        members->data[members->count++] = (Property){
            name, source->type == JSON_ARRAY ? node_requiring(c, source) : subschema(c, source)};
    members_sort(members);
    rule->keyword = KEYWORD_DEPENDENCIES;
    rule->members = members;
}

static void add_object_rules(Compiler *c) {
    add_counts(c, KEYWORD_MIN_PROPERTIES, KEYWORD_MAX_PROPERTIES, JSON_OBJECT);
    if (c->keywords.present & (KEYWORD_BIT(PROPERTIES) | KEYWORD_BIT(PATTERN_PROPERTIES) |
                               KEYWORD_BIT(REQUIRED) | KEYWORD_BIT(ADDITIONAL_PROPERTIES)))
        add_properties(c);
    SchemaRule *rule = add_given(c, KEYWORD_PROPERTY_NAMES, TYPE_BIT(JSON_OBJECT));
    if (rule)
        rule->node = subschema(c, rule->source);
    add_dependencies(c, KEYWORD_DEPENDENCIES);
    add_dependencies(c, KEYWORD_DEPENDENT_REQUIRED);
    add_dependencies(c, KEYWORD_DEPENDENT_SCHEMAS);
}

/* A number that stands for the name. */
static uint32_t anchor_number(Compiler *c, const Json *name) {
    Str text = json_string(name, &c->scratch);
    if (!map_get(&c->anchor_names, text))
        map_put(&c->anchor_names, text, (void *)name);
    return (uint32_t)((const Json *)map_get(&c->anchor_names, text) - c->resolver.source);
}

static void add_reference(Compiler *c, Keyword keyword) {
    Target target;
    const Json *source = c->keywords.value[keyword];
    if (!source || c->failed)
        return;
    c->failed = !resolver_follow(&c->resolver, c->job.resource, source, &target, c->error);
    if (c->failed)
        return;
    const SchemaNode *node = node_within(c, target.schema, target.resource);
    if (keyword == KEYWORD_REF || !target.dynamic_name) {
        add_rule(c, KEYWORD_REF, TYPES_ANY)->node = node;
        return;
    }
    SchemaRule *rule = add_rule(c, KEYWORD_DYNAMIC_REF, TYPES_ANY);
    rule->dynamic.initial = node;
    rule->dynamic.name = anchor_number(c, target.dynamic_name);
}

static void add_logic_rules(Compiler *c) {
    static const Keyword lists[] = {KEYWORD_ALL_OF, KEYWORD_ANY_OF, KEYWORD_ONE_OF};
    SchemaRule *rule;
    add_reference(c, KEYWORD_REF);
    add_reference(c, KEYWORD_DYNAMIC_REF);
    add_reference(c, KEYWORD_RECURSIVE_REF);
    for (size_t i = 0; i < COUNT(lists); i++)
        if ((rule = add_given(c, lists[i], TYPES_ANY)))
            rule->nodes = subschemas(c, rule->source);
    if ((rule = add_given(c, KEYWORD_NOT, TYPES_ANY)))
        rule->node = subschema(c, rule->source);
    if ((rule = add_given(c, KEYWORD_IF, TYPES_ANY))) {
        SchemaNodes *nodes = nodes_new(c, 3);
        nodes->data[nodes->count++] = subschema(c, rule->source);
        nodes->data[nodes->count++] = subschema(c, c->keywords.value[KEYWORD_THEN]);
        nodes->data[nodes->count++] = subschema(c, c->keywords.value[KEYWORD_ELSE]);
        rule->nodes = nodes;
    }
}

static void add_unevaluated(Compiler *c, Keyword keyword, JsonType type) {
    SchemaRule *rule = add_given(c, keyword, TYPE_BIT(type));
    if (!rule)
        return;
    rule->node = subschema(c, rule->source);
    c->job.node->closed_types |= TYPE_BIT(type);
}

static void read_keywords(Compiler *c) {
    SchemaDialect dialect = c->job.resource->dialect;
    keywords_read(&c->keywords, c->job.source, dialect);
    const Json *reference = c->keywords.value[KEYWORD_REF];
    if (reference && (dialect & DIALECT_DRAFTS))
        c->keywords = (Keywords){KEYWORD_BIT(REF), .value[KEYWORD_REF] = reference};
    for (uint64_t left = c->keywords.present; left;) {
        Keyword keyword = keyword_take(&left);
        const char *wanted = keyword_mismatch(keyword, c->keywords.value[keyword]);
        if (wanted)
            REFUSE(c, c->keywords.value[keyword], "must be %s", wanted);
    }
}

static void compile_job(Compiler *c) {
    SchemaNode *node = c->job.node;
    const Json *source = c->job.source;
    if (source->type != JSON_OBJECT && source->type != JSON_BOOL)
        REFUSE(c, source, "a schema must be an object or a boolean");
    read_keywords(c);
    if (c->failed)
        return;
    node->resource = c->job.resource->number;
    node->contains_marks = c->job.resource->dialect == DIALECT_2020;
    node->types = json_is_false(source) ? 0 : types_named(c, c->keywords.value[KEYWORD_TYPE]);
    if (!(c->keywords.present & ~KEYWORD_BIT(TYPE)))
        return;

    /* Rules run in this order: the cheap ones first, and last those that depend on the others. */
    add_scalar_rules(c);
    add_array_rules(c);
    add_object_rules(c);
    add_logic_rules(c);
    add_unevaluated(c, KEYWORD_UNEVALUATED_ITEMS, JSON_ARRAY);
    add_unevaluated(c, KEYWORD_UNEVALUATED_PROPERTIES, JSON_OBJECT);
    size_t size = node->rule_count * sizeof(SchemaRule);
    node->rules = memcpy(allocate(c, size), c->rules, size);
}

static void compile_document(Compiler *c, const Json *source) {
    c->nodes = xalloc(source->span * sizeof(SchemaNode *));
    c->schema->root = node_within(c, source, resolver_resource(&c->resolver, source));
    VEC_EACH (anchor, &c->resolver.dynamic_anchors) {
        const Resource *resource = resolver_resource(&c->resolver, anchor->schema);
        map_put(&c->schema->dynamic_anchors,
                ANCHOR_KEY(resource->number, anchor_number(c, anchor->name)),
                (void *)node_within(c, anchor->schema, resource));
    }
    while (c->jobs.count > 0 && !c->failed) {
        c->job = c->jobs.data[--c->jobs.count];
        compile_job(c);
    }
}

static void compiler_clear(Compiler *c) {
    resolver_clear(&c->resolver);
    free(c->nodes);
    vec_clear(&c->jobs);
    map_clear(&c->anchor_names);
    buf_clear(&c->scratch);
}
DEFINE_SCOPED(Compiler, compiler_clear)

Schema *schema_compile(const Json *source, Error *error) {
    if (!source) {
        error_set(error, "there is no schema");
        return NULL;
    }
    if (source->span > SCHEMA_MAX_NODES) {
        error_set(error, "the schema has more than %d keys and values", SCHEMA_MAX_NODES);
        return NULL;
    }
    SchemaRule rules[KEYWORD_COUNT]; /* no keyword makes more than one */
    AUTO(Schema) *schema = NEW(Schema);
    SCOPED(Compiler) compiler = {.schema = schema, .error = error, .rules = rules};
    if (!resolver_scan(&compiler.resolver, source, error))
        return NULL;
    compile_document(&compiler, source);
    return compiler.failed ? NULL : steal(&schema);
}

size_t schema_regex_bytes(const Schema *schema) {
    return schema ? schema->regex_bytes : 0;
}

void schema_free(Schema *schema) {
    if (!schema)
        return;
    VEC_EACH (block, &schema->blocks)
        free(*block);
    VEC_EACH (pattern, &schema->patterns)
        pattern_free(*pattern);
    vec_clear(&schema->blocks);
    vec_clear(&schema->patterns);
    map_clear(&schema->dynamic_anchors);
    free(schema);
}
