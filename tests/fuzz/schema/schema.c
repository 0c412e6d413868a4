/* The first line is a schema, and each further line a value to check against it. */
#include "broker/schema/schema.h"
#include "tests/fuzz/fuzz.h"

/* {"not": SCHEMA}, or NULL where wrapping would change what the schema means. */
static Schema *compile_opposite(JsonDoc *doc, const Json *source) {
    if (memchr(source->data, '$', source->len) || memchr(source->data, '\\', source->len))
        return NULL;
    AUTO_FREE char *text = xprintf("{\"not\":%.*s}", STR_FORMAT(json_raw(source)));
    const Json *root = json_parse_copy(doc, str(text), IGNORE_ERROR);
    return root ? schema_compile(root, IGNORE_ERROR) : NULL;
}

static bool fits(const Schema *schema, const Json *value) {
    SCOPED(Buf) why = {0};
    bool fitting = schema_check(schema, value, &why);
    assert(fitting == (why.len == 0) && why.len <= SCHEMA_MAX_TEXT_BYTES);
    return fitting;
}

FUZZ(input) {
    SCOPED(JsonDoc) doc = {0}, opposite_doc = {0}, value_doc = {0};
    const Json *source = json_parse(&doc, fuzz_take_until(&input, "\n"), IGNORE_ERROR);
    AUTO(Schema) *schema = source ? schema_compile(source, IGNORE_ERROR) : NULL;
    if (!schema)
        return;
    AUTO(Schema) *opposite = compile_opposite(&opposite_doc, source);
    SCOPED(Buf) described = {0};
    schema_describe(schema, &described);
    assert(described.len <= SCHEMA_MAX_TEXT_BYTES);
    fits(schema, source);
    for (int i = 0; i < 8 && input.len; i++) {
        const Json *value = json_parse(&value_doc, fuzz_take_until(&input, "\n"), IGNORE_ERROR);
        if (value && fits(schema, value))
            assert(!opposite || !fits(opposite, value));
    }
}
