/* A call's place in the agent's trace, from a W3C traceparent. */
#pragma once

#include "protocol/base/text.h"

#define TRACE_ID_DIGITS 32
#define SPAN_ID_DIGITS 16
#define TRACEPARENT_VARIABLE "TRACEPARENT"
/* Enough of one to tell whether it is valid, with a NUL. */
#define TRACEPARENT_BYTES 64

/* Zeroed, it is none. */
typedef struct TraceContext {
    char trace_id[TRACE_ID_DIGITS + 1], parent_id[SPAN_ID_DIGITS + 1];
} TraceContext;

/* Leaves `context` as it was unless the text is valid. */
void trace_context_read(TraceContext *context, Str traceparent);
/* Whether it is so many lower-case hexadecimal digits, and not all zeros. */
bool trace_id_is_valid(Str id, size_t digits);
