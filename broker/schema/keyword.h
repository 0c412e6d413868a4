/* The keywords that affect validation, and the dialects that have them. */
#pragma once

#include "protocol/json/json.h"

typedef enum SchemaDialect {
    DIALECT_04 = 1 << 0,
    DIALECT_07 = 1 << 1, /* and draft-06, of which it is a superset */
    DIALECT_2019 = 1 << 2,
    DIALECT_2020 = 1 << 3,
    DIALECT_DRAFTS = DIALECT_04 | DIALECT_07,
    DIALECT_DATED = DIALECT_2019 | DIALECT_2020,
    DIALECT_ALL = DIALECT_DRAFTS | DIALECT_DATED,
} SchemaDialect;

typedef enum KeywordShape {
    SHAPE_ANY,
    SHAPE_STRING,
    SHAPE_BOOL,
    SHAPE_NUMBER,
    SHAPE_BOUND, /* a number, or draft-04's flag */
    SHAPE_COUNT,
    SHAPE_ARRAY,
    SHAPE_SCHEMA,
    SHAPE_SCHEMAS,
    SHAPE_ITEMS, /* either of the two above */
    SHAPE_SCHEMA_MAP,
} KeywordShape;

/* X(name, text, dialects, shape), in byte order of the texts. */
#define KEYWORDS(X)                                                                                \
    X(ANCHOR, "$anchor", DATED, STRING)                                                            \
    X(DEFS, "$defs", ALL, SCHEMA_MAP)                                                              \
    X(DYNAMIC_ANCHOR, "$dynamicAnchor", 2020, STRING)                                              \
    X(DYNAMIC_REF, "$dynamicRef", 2020, STRING)                                                    \
    X(ID, "$id", ALL, STRING)                                                                      \
    X(RECURSIVE_ANCHOR, "$recursiveAnchor", 2019, BOOL)                                            \
    X(RECURSIVE_REF, "$recursiveRef", 2019, STRING)                                                \
    X(REF, "$ref", ALL, STRING)                                                                    \
    X(SCHEMA, "$schema", ALL, STRING)                                                              \
    X(ADDITIONAL_ITEMS, "additionalItems", ALL, SCHEMA)                                            \
    X(ADDITIONAL_PROPERTIES, "additionalProperties", ALL, SCHEMA)                                  \
    X(ALL_OF, "allOf", ALL, SCHEMAS)                                                               \
    X(ANY_OF, "anyOf", ALL, SCHEMAS)                                                               \
    X(CONST, "const", ALL, ANY)                                                                    \
    X(CONTAINS, "contains", ALL, SCHEMA)                                                           \
    X(DEFINITIONS, "definitions", ALL, SCHEMA_MAP)                                                 \
    X(DEPENDENCIES, "dependencies", ALL, SCHEMA_MAP)                                               \
    X(DEPENDENT_REQUIRED, "dependentRequired", DATED, SCHEMA_MAP)                                  \
    X(DEPENDENT_SCHEMAS, "dependentSchemas", DATED, SCHEMA_MAP)                                    \
    X(ELSE, "else", ALL, SCHEMA)                                                                   \
    X(ENUM, "enum", ALL, ARRAY)                                                                    \
    X(EXCLUSIVE_MAXIMUM, "exclusiveMaximum", ALL, BOUND)                                           \
    X(EXCLUSIVE_MINIMUM, "exclusiveMinimum", ALL, BOUND)                                           \
    X(OLD_ID, "id", 04, STRING)                                                                    \
    X(IF, "if", ALL, SCHEMA)                                                                       \
    X(ITEMS, "items", ALL, ITEMS)                                                                  \
    X(MAX_CONTAINS, "maxContains", DATED, COUNT)                                                   \
    X(MAX_ITEMS, "maxItems", ALL, COUNT)                                                           \
    X(MAX_LENGTH, "maxLength", ALL, COUNT)                                                         \
    X(MAX_PROPERTIES, "maxProperties", ALL, COUNT)                                                 \
    X(MAXIMUM, "maximum", ALL, NUMBER)                                                             \
    X(MIN_CONTAINS, "minContains", DATED, COUNT)                                                   \
    X(MIN_ITEMS, "minItems", ALL, COUNT)                                                           \
    X(MIN_LENGTH, "minLength", ALL, COUNT)                                                         \
    X(MIN_PROPERTIES, "minProperties", ALL, COUNT)                                                 \
    X(MINIMUM, "minimum", ALL, NUMBER)                                                             \
    X(MULTIPLE_OF, "multipleOf", ALL, NUMBER)                                                      \
    X(NOT, "not", ALL, SCHEMA)                                                                     \
    X(ONE_OF, "oneOf", ALL, SCHEMAS)                                                               \
    X(PATTERN, "pattern", ALL, STRING)                                                             \
    X(PATTERN_PROPERTIES, "patternProperties", ALL, SCHEMA_MAP)                                    \
    X(PREFIX_ITEMS, "prefixItems", 2020, SCHEMAS)                                                  \
    X(PROPERTIES, "properties", ALL, SCHEMA_MAP)                                                   \
    X(PROPERTY_NAMES, "propertyNames", ALL, SCHEMA)                                                \
    X(REQUIRED, "required", ALL, ARRAY)                                                            \
    X(THEN, "then", ALL, SCHEMA)                                                                   \
    X(TYPE, "type", ALL, ANY)                                                                      \
    X(UNEVALUATED_ITEMS, "unevaluatedItems", DATED, SCHEMA)                                        \
    X(UNEVALUATED_PROPERTIES, "unevaluatedProperties", DATED, SCHEMA)                              \
    X(UNIQUE_ITEMS, "uniqueItems", ALL, BOOL)

typedef enum Keyword {
#define X(name, text, dialects, shape) KEYWORD_##name,
    KEYWORDS(X)
#undef X
    KEYWORD_COUNT
} Keyword;

#define KEYWORD_BIT(name) ((uint64_t)1 << KEYWORD_##name)

/* The keywords of one schema object. */
typedef struct Keywords {
    uint64_t present;
    const Json *value[KEYWORD_COUNT]; /* NULL where absent */
} Keywords;

/* Leaves out what the dialect ignores, and what servers write to mean "not set". */
void keywords_read(Keywords *keywords, const Json *object, SchemaDialect dialect);
/* Removes the lowest keyword from a set that is not empty. */
Keyword keyword_take(uint64_t *set);
KeywordShape keyword_shape(Keyword keyword);
/* NULL if `value` suits the keyword; otherwise what it must be. */
const char *keyword_mismatch(Keyword keyword, const Json *value);
/* The dialect that a `$schema` names, or 0. */
SchemaDialect dialect_named(const Json *uri);
