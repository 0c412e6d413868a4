/* A traceparent: it gives no ids, or two valid ones that are in the text. */
#include "protocol/ipc/trace_context.h"
#include "tests/fuzz/fuzz.h"

FUZZ(input) {
    TraceContext context = {0};
    trace_context_read(&context, input);
    if (!context.trace_id[0] && !context.parent_id[0])
        return;
    assert(trace_id_is_valid(str(context.trace_id), TRACE_ID_DIGITS));
    assert(trace_id_is_valid(str(context.parent_id), SPAN_ID_DIGITS));
    AUTO_FREE char *both = xprintf("-%s-%s-", context.trace_id, context.parent_id);
    assert(memmem(input.data, input.len, both, strlen(both)));
}
