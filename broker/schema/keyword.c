#include "broker/schema/keyword.h"

static const struct {
    Str text;
    SchemaDialect dialects;
    KeywordShape shape;
} table[] = {
#define X(name, text, dialects, shape)                                                             \
    {{text, sizeof(text) - 1}, DIALECT_##dialects, SHAPE_##shape},
    KEYWORDS(X)
#undef X
};

static Keyword keyword_find(Str text) {
    for (size_t low = 0, high = text.len ? KEYWORD_COUNT : 0; low < high;) {
        size_t middle = (low + high) / 2;
        int order = (unsigned char)text.data[0] - table[middle].text.data[0];
        order = order ? order : str_compare(text, table[middle].text);
        if (order == 0)
            return (Keyword)middle;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return KEYWORD_COUNT;
}

/* Go writes null for an empty slice, PHP [] for an empty map, and draft-03 `required: true`. */
static bool means_unset(Keyword keyword, const Json *value) {
    if (value->type == JSON_NULL)
        return keyword != KEYWORD_CONST;
    if (value->type == JSON_BOOL)
        return keyword == KEYWORD_REQUIRED;
    return value->type == JSON_ARRAY && value->count == 0 &&
           table[keyword].shape == SHAPE_SCHEMA_MAP;
}

void keywords_read(Keywords *keywords, const Json *object, SchemaDialect dialect) {
    SCOPED(Buf) scratch = {0};
    *keywords = (Keywords){0};
    JSON_EACH_MEMBER (key, value, object) {
        Keyword keyword = keyword_find(json_string(key, &scratch));
        if (keyword == KEYWORD_COUNT || !(table[keyword].dialects & dialect) ||
            means_unset(keyword, value))
            continue;
        keywords->value[keyword] = value;
        keywords->present |= (uint64_t)1 << keyword;
    }
}

Keyword keyword_take(uint64_t *set) {
    Keyword keyword = (Keyword)__builtin_ctzll(*set);
    *set &= *set - 1;
    return keyword;
}

KeywordShape keyword_shape(Keyword keyword) {
    return table[keyword].shape;
}

const char *keyword_mismatch(Keyword keyword, const Json *value) {
    JsonType type = value->type;
    switch (table[keyword].shape) {
    case SHAPE_STRING:
        return type == JSON_STRING ? NULL : "a string";
    case SHAPE_BOOL:
        return type == JSON_BOOL ? NULL : "true or false";
    case SHAPE_NUMBER:
        return type == JSON_NUMBER ? NULL : "a number";
    case SHAPE_BOUND:
        return type == JSON_NUMBER || type == JSON_BOOL ? NULL : "a number";
    case SHAPE_COUNT:
        return json_is_integer(value) && json_decimal(value).sign >= 0 ? NULL
                                                                       : "an integer, 0 or more";
    case SHAPE_ARRAY:
    case SHAPE_SCHEMAS:
        return type == JSON_ARRAY ? NULL : "an array";
    case SHAPE_SCHEMA_MAP:
        return type == JSON_OBJECT ? NULL : "an object";
    default:
        return NULL; /* a subschema is judged when it is compiled */
    }
}

SchemaDialect dialect_named(const Json *uri) {
    static const struct {
        const char *name;
        SchemaDialect dialect;
    } known[] = {
        {"://json-schema.org/draft-07/schema", DIALECT_07},
        {"://json-schema.org/draft/2020-12/schema", DIALECT_2020},
        {"://json-schema.org/draft/2019-09/schema", DIALECT_2019},
        {"://json-schema.org/draft-06/schema", DIALECT_07},
        {"://json-schema.org/draft-04/schema", DIALECT_04},
        {"://json-schema.org/schema", DIALECT_2020},
    };
    SCOPED(Buf) scratch = {0};
    Str name = json_string(uri, &scratch);
    if (name.len < 6 || memcmp(name.data, "http", 4) != 0)
        return 0;
    size_t scheme = name.data[4] == 's' ? 5 : 4;
    name = (Str){name.data + scheme, name.len - scheme - (name.data[name.len - 1] == '#')};
    for (size_t i = 0; i < COUNT(known); i++)
        if (str_equal(name, str(known[i].name)))
            return known[i].dialect;
    return 0;
}
