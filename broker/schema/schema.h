/* JSON Schema: draft-07, 2019-09 and 2020-12, the default. Nothing is fetched. */
#pragma once

#include "protocol/json/json.h"

#define SCHEMA_MAX_NODES 500000    /* keys and values of the source */
#define SCHEMA_MAX_RESOURCES 10000 /* the root, and each subschema with a URI of its own */
#define SCHEMA_MAX_URI_BYTES (2 * KIB)
#define SCHEMA_MAX_DIVISOR_DIGITS 18
#define SCHEMA_MAX_PATTERN_BYTES (8 * KIB)
#define SCHEMA_MAX_REGEX_BYTES (4 * MIB) /* all its patterns, compiled */

/* What one check may spend. Steps and regex work grow with the value. Steps have a ceiling, since
 * the broker serves nothing else meanwhile. One for regex work would refuse long, valid base64. */
#define SCHEMA_MAX_DEPTH 1024 /* subschemas applied within each other */
#define SCHEMA_BASE_STEPS 2000000
#define SCHEMA_STEPS_PER_NODE 32
#define SCHEMA_MAX_STEPS 32000000
#define SCHEMA_BASE_REGEX_WORK 32000000
#define SCHEMA_REGEX_WORK_PER_BYTE 16

/* The most that schema_check() or schema_describe() appends. */
#define SCHEMA_MAX_TEXT_BYTES (4 * KIB)

typedef struct Schema Schema;

/* `source` must outlive it. Fails on what no value could be judged against: an unknown dialect, a
 * reference that leads outside, a pattern that does not compile, or a schema past the limits. */
Schema *schema_compile(const Json *source, Error *error);
void schema_free(Schema *schema);
DEFINE_AUTO(Schema, schema_free)
/* The size of its compiled patterns, which may be thousands of times their text. 0 for NULL. */
size_t schema_regex_bytes(const Schema *schema);

/* False if `value` does not fit, or is too costly to judge. `why` then gains the failing location
 * and the cause, in words for a model. It names keys of `value`, and never a value. */
bool schema_check(const Schema *schema, const Json *value, Buf *why);
/* The same, but a required property may be absent if it has a `default`. Servers that make their
 * schemas with Zod list such properties as required, and fill them in. */
bool schema_check_arguments(const Schema *schema, const Json *value, Buf *why);
/* Appends the required and the allowed top-level properties, with their types. */
void schema_describe(const Schema *schema, Buf *out);
