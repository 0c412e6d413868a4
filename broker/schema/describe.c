/* A short account of a schema's top-level properties, for a model that got them wrong. */
#include "broker/schema/failure.h"
#include "broker/schema/where.h"

#define MAX_VISITS 256 /* references may loop */
#define MAX_NAME_BYTES 96
#define MAX_LIST_BYTES 1700

typedef struct DescribedProperty {
    const SchemaNode *node;
    bool required;
} DescribedProperty;

typedef struct SchemaSummary {
    Map entries; /* by name */
    bool closed, patterned;
    const SchemaNode *visited[MAX_VISITS];
    size_t visits;
} SchemaSummary;

typedef struct PropertyListing {
    Buf *out;
    bool only_required;
    size_t start, shown, left_out;
} PropertyListing;

static unsigned node_types(const SchemaNode *node, unsigned *visits);

static unsigned rule_types(const SchemaRule *rule, unsigned *visits) {
    unsigned some = 0, all = TYPES_ANY;
    switch (rule->keyword) {
    case KEYWORD_REF:
        return node_types(rule->node, visits);
    case KEYWORD_CONST:
    case KEYWORD_ENUM:
        return rule->value_types;
    case KEYWORD_ALL_OF:
    case KEYWORD_ANY_OF:
    case KEYWORD_ONE_OF:
        for (size_t i = 0; i < rule->nodes->count; i++) {
            if (*visits > MAX_VISITS)
                return TYPES_ANY;
            unsigned types = node_types(rule->nodes->data[i], visits);
            some |= types;
            all &= types;
        }
        return rule->keyword == KEYWORD_ALL_OF ? all : some;
    default:
        return TYPES_ANY;
    }
}

/* Never fewer than the types that can fit. */
static unsigned node_types(const SchemaNode *node, unsigned *visits) {
    unsigned types = node->types;
    for (size_t i = 0; ++*visits <= MAX_VISITS && i < node->rule_count; i++)
        types &= rule_types(&node->rules[i], visits);
    return types;
}

static void gather_members(SchemaSummary *summary, const Members *members, bool always) {
    SCOPED(Buf) scratch = {0};
    summary->closed |= always && members->others && members->others->types == 0;
    summary->patterned |= members->pattern_count > 0;
    for (const Property *property = members->data; property < members->data + members->count;
         property++) {
        Str name = json_string(property->name, &scratch);
        DescribedProperty *entry = map_get(&summary->entries, name);
        if (!entry) {
            entry = NEW(DescribedProperty);
            map_put(&summary->entries, name, entry);
        }
        entry->node = entry->node ?: property->node;
        entry->required |= always && property->required;
    }
}

/* `always` is false within an alternative, which may allow a property but cannot require it. */
static void gather(SchemaSummary *summary, const SchemaNode *node, bool always) {
    for (size_t i = 0; i < summary->visits; i++)
        if (summary->visited[i] == node)
            return;
    if (summary->visits == MAX_VISITS)
        return;
    summary->visited[summary->visits++] = node;
    for (size_t i = 0; i < node->rule_count; i++) {
        const SchemaRule *rule = &node->rules[i];
        Keyword keyword = rule->keyword;
        if (keyword == KEYWORD_PROPERTIES)
            gather_members(summary, rule->members, always);
        else if (keyword == KEYWORD_REF)
            gather(summary, rule->node, always);
        else if (keyword == KEYWORD_ALL_OF || keyword == KEYWORD_ANY_OF ||
                 keyword == KEYWORD_ONE_OF)
            for (size_t j = 0; j < rule->nodes->count; j++)
                gather(summary, rule->nodes->data[j], always && keyword == KEYWORD_ALL_OF);
    }
}

static void put_entry(Str name, void *value, void *context) {
    const DescribedProperty *entry = value;
    PropertyListing *listing = context;
    Buf *out = listing->out;
    if (listing->only_required ? !entry->required : entry->node && entry->node->types == 0)
        return;
    if (out->len - listing->start > MAX_LIST_BYTES) {
        listing->left_out++;
        return;
    }
    unsigned types = entry->node ? node_types(entry->node, &(unsigned){0}) : TYPES_ANY;
    buf_puts(out, listing->shown++ ? ", " : "");
    where_quote(out, name, MAX_NAME_BYTES);
    buf_puts(out, types == TYPES_ANY ? " (any type" : types ? " (" : " (nothing fits");
    types_put(out, types == TYPES_ANY ? 0 : types);
    buf_putc(out, ')');
}

static size_t put_entries(Buf *out, const SchemaSummary *summary, bool only_required) {
    PropertyListing listing = {out, only_required, out->len};
    map_each(&summary->entries, put_entry, &listing);
    if (listing.left_out > 0)
        buf_printf(out, ", and %zu more", listing.left_out);
    return listing.shown;
}

void schema_describe(const Schema *schema, Buf *out) {
    SchemaSummary summary = {0};
    gather(&summary, schema->root, true);
    buf_puts(out, "Required properties: ");
    buf_puts(out, put_entries(out, &summary, true) ? "." : "none.");
    buf_puts(out, " Allowed properties: ");
    buf_puts(out, put_entries(out, &summary, false) ? "." : "none by name.");
    if (summary.patterned)
        buf_puts(out, " Names that match patternProperties are allowed too.");
    if (summary.closed)
        buf_puts(out, " No others are allowed.");
    map_free_values(&summary.entries);
}
