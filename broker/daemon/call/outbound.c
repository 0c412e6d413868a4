#include "broker/daemon/call/outbound.h"

#include "broker/daemon/call/call.h"

void outbound_close(AgentSession *session, Call *call, const char *method, Buf *out) {
    const char *earlier = memrchr(out->data, '\n', out->len);
    size_t start = earlier ? (size_t)(earlier + 1 - out->data) : 0;
    rpc_close(out);
    size_t masked = mask_json_from(broker.masker, out, start);
    if (call) {
        call->masked += masked;
    } else if (masked) {
        SCOPED(Buf) fields = {0};
        buf_putc(&fields, '{');
        json_add_text(&fields, "method", method);
        json_add_number(&fields, "masked", masked);
        buf_putc(&fields, '}');
        broker_record("server.masked", run_origin(session->run), NULL, &fields);
    }
}
