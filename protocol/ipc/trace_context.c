#include "protocol/ipc/trace_context.h"

/* VERSION-TRACE-PARENT-FLAGS */
#define TRACE_AT 3
#define PARENT_AT (TRACE_AT + TRACE_ID_DIGITS + 1)
#define FLAGS_AT (PARENT_AT + SPAN_ID_DIGITS + 1)
#define END_AT (FLAGS_AT + 2)

static bool is_hex(const char *text, size_t digits) {
    for (size_t i = 0; i < digits; i++)
        if ((text[i] < '0' || text[i] > '9') && (text[i] < 'a' || text[i] > 'f'))
            return false;
    return true;
}

bool trace_id_is_valid(Str id, size_t digits) {
    size_t zeros = 0;
    while (zeros < id.len && id.data[zeros] == '0')
        zeros++;
    return id.len == digits && zeros < digits && is_hex(id.data, digits);
}

void trace_context_read(TraceContext *context, Str traceparent) {
    const char *text = traceparent.data;
    if (traceparent.len < END_AT || !is_hex(text, 2) || memcmp(text, "ff", 2) == 0 ||
        text[TRACE_AT - 1] != '-' || text[PARENT_AT - 1] != '-' || text[FLAGS_AT - 1] != '-' ||
        !trace_id_is_valid((Str){text + TRACE_AT, TRACE_ID_DIGITS}, TRACE_ID_DIGITS) ||
        !trace_id_is_valid((Str){text + PARENT_AT, SPAN_ID_DIGITS}, SPAN_ID_DIGITS) ||
        !is_hex(text + FLAGS_AT, 2))
        return;
    /* Only a later version may have more fields. */
    if (traceparent.len > END_AT && (memcmp(text, "00", 2) == 0 || text[END_AT] != '-'))
        return;
    *context = (TraceContext){0};
    memcpy(context->trace_id, text + TRACE_AT, TRACE_ID_DIGITS);
    memcpy(context->parent_id, text + PARENT_AT, SPAN_ID_DIGITS);
}
