/* A `call` record as a span of OpenTelemetry, and what OTLP's spans and log records share. */
#pragma once

#include "protocol/ipc/trace_context.h"
#include "protocol/json/splice.h"

/* Adds nothing unless the value is a whole number, or a short text. */
void otlp_add_attribute(Buf *out, const char *key, const Json *value);
/* "postern.NAME" for each of the record's fields that say what it is about. */
void otlp_add_record_attributes(Buf *out, const Json *record);

/* The ids come from the call's, so a span that is sent again is the same. A call that came under no
 * trace has one of its own. Adds nothing, and returns false, for a record that is not about a call.
 */
bool span_add_ids(Buf *out, const Json *record);
/* Adds a line if the record ends a call. `time` is the record's. */
void span_put(Buf *batch, const Json *record, int64_t time);
