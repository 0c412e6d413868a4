/* JSON Schema: draft-07, 2019-09 and 2020-12, the default. Nothing is fetched. */
#pragma once

#include "protocol/json/json.h"

typedef struct Schema Schema;

/* `source` must outlive it. Fails on what no value could be judged against: an unknown dialect, a
 * reference that leads outside, a pattern that does not compile, or a schema past the limits. */
Schema *schema_compile(const Json *source, Error *error);
void schema_free(Schema *schema);

/* False if `value` does not fit, or is too costly to judge. `why` then gains the failing location
 * and the cause, in words for a model. */
bool schema_check(const Schema *schema, const Json *value, Buf *why);
/* Appends the required and the allowed top-level properties, with their types. */
void schema_describe(const Schema *schema, Buf *out);
