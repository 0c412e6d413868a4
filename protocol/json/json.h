/*
 * A strict, read-only index over JSON text.
 *
 * Nodes point into the text, which must outlive them, so a value can be passed on as its original
 * bytes. Duplicate keys (compared after unescaping), invalid UTF-8, trailing bytes and excess depth
 * or size are refused, so no other parser can read a different value out of the same bytes.
 *
 * Every accessor accepts NULL and a node of the wrong type, so look-ups can be chained.
 */
#pragma once

#include "protocol/base/text.h"

#define JSON_MAX_DEPTH 128
#define JSON_MAX_NODES 4000000

typedef enum JsonType {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
} JsonType;

/* Nodes lie in one array in document order. An object's members are a key node, then a value. */
typedef struct Json {
    const char *data; /* the value's bytes, with its quotes or brackets */
    uint32_t len;
    uint32_t span;  /* this node and all below it */
    uint32_t count; /* elements or members */
    uint8_t type;   /* JsonType */
    bool escaped;   /* a string that has a backslash */
} Json;

typedef enum JsonFault {
    JSON_FAULT_SYNTAX,
    JSON_FAULT_ENCODING,
    JSON_FAULT_DUPLICATE,
    JSON_FAULT_LIMIT,
} JsonFault;

/* A zeroed JsonDoc is ready. Parsing into it again reuses its memory. */
typedef struct JsonDoc {
    VEC(Json) nodes;
    char *copy;
    JsonFault fault; /* after a failure: its kind, and its offset in the text */
    size_t fault_at;
} JsonDoc;

void json_doc_clear(JsonDoc *doc);
DEFINE_SCOPED(JsonDoc, json_doc_clear)
/* Returns the root. */
const Json *json_parse(JsonDoc *doc, Str text, Error *error);
/* The same over a copy of the text, which the document owns. */
const Json *json_parse_copy(JsonDoc *doc, Str text, Error *error);
/* For text that Postern wrapped around foreign values: allows `depth` levels. */
const Json *json_parse_deep(JsonDoc *doc, Str text, unsigned depth, Error *error);
/* Copies a value and its index into an empty document, without parsing it again. */
const Json *json_keep(JsonDoc *doc, const Json *value);

static inline UNUSED bool json_is(const Json *node, JsonType type) {
    return node && node->type == type;
}
static inline UNUSED Str json_raw(const Json *node) {
    return node ? (Str){node->data, node->len} : (Str){0};
}
static inline UNUSED const Json *json_first(const Json *node, JsonType type) {
    return json_is(node, type) && node->count ? node + 1 : NULL;
}
static inline UNUSED const Json *json_after(const Json *parent, const Json *child) {
    return child + child->span < parent + parent->span ? child + child->span : NULL;
}
#define JSON_EACH(item, array)                                                                     \
    for (const Json *item##_in = (array), *item = json_first(item##_in, JSON_ARRAY); item;         \
         item = json_after(item##_in, item))
#define JSON_EACH_MEMBER(key, value, object)                                                       \
    for (const Json *key##_in = (object), *key = json_first(key##_in, JSON_OBJECT), *value;        \
         key && (value = key + 1); key = json_after(key##_in, value))

/* Both take time in proportion to the number of members. */
const Json *json_get_str(const Json *object, Str key);
static inline UNUSED const Json *json_get(const Json *object, const char *key) {
    return json_get_str(object, str(key));
}

const char *json_type_name(JsonType type);
bool json_is_true(const Json *node);
bool json_is_false(const Json *node);
/* The nearest double, or `otherwise` if the node is no number. */
double json_double(const Json *node, double otherwise);
/* Whether it is a number with no fraction: 1.0 and 1e2 are. */
bool json_is_integer(const Json *node);
/* Compares two numbers exactly, digit by digit. */
int json_number_compare(const Json *a, const Json *b);

/* A number as sign * 0.DIGITS * 10^exponent, with no zero at either end of the digits. */
typedef struct JsonDecimal {
    int sign; /* 0 for zero, which has no digits */
    int64_t exponent;
    Str whole, fraction; /* the digits are these two, joined */
} JsonDecimal;
JsonDecimal json_decimal(const Json *number);

/* A string's unescaped bytes; empty for other nodes. They lie in the text or in `scratch`, which is
 * overwritten. A lone surrogate becomes three bytes that are not valid UTF-8. */
Str json_string(const Json *node, Buf *scratch);
/* The same, but it may stop anywhere after `min` bytes. */
Str json_string_start(const Json *node, size_t min, Buf *scratch);
/* A string as a new C string. NULL for other nodes, and for one with a NUL or lone surrogate, which
 * another program may read differently. */
char *json_cstring(const Json *node);
bool json_string_is_str(const Json *node, Str text);
static inline UNUSED bool json_string_is(const Json *node, const char *text) {
    return json_string_is_str(node, str(text));
}
bool json_string_in(const Json *node, List texts);
int json_string_compare(const Json *a, const Json *b);

/* Equality of values: numbers by value, objects in any order. */
bool json_equal(const Json *a, const Json *b);
/* An object's key nodes in order of their unescaped bytes. The caller frees the array. */
const Json **json_sorted_keys(const Json *object);
