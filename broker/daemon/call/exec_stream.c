#include "broker/daemon/call/exec_stream.h"

#include "broker/daemon/call/call.h"
#include "protocol/base/base64.h"

#define PIECE_BYTES (192 * KIB)

bool exec_stream_is_wanted(const Call *call) {
    return call->session->verb == SESSION_VERB_EXEC &&
           json_get(json_get(call->session->capabilities, "experimental"), "postern/output");
}

static Buf *open_notification(Call *call, const char *method) {
    Buf *out = session_output(call->session, call->channel);
    rpc_open_request(out, (Str){0}, method);
    return out;
}

void exec_stream_announce(Call *call, const Job *job) {
    if (call->session->verb != SESSION_VERB_EXEC)
        return;
    Buf *out = open_notification(call, "postern/started");
    json_add_text(out, "job", job->id.text);
    rpc_close(out);
}

void exec_stream_put(Call *call, const char *stream, Str bytes) {
    for (size_t at = 0; at < bytes.len; at += PIECE_BYTES) {
        Buf *out = open_notification(call, "postern/output");
        json_add_text(out, "stream", stream);
        buf_puts(out, ",\"base64\":\"");
        base64_put(out, (Str){bytes.data + at, MIN(bytes.len - at, PIECE_BYTES)});
        buf_putc(out, '"');
        rpc_close(out);
    }
}

void exec_stream_pace(Call *call, Job *job) {
    bool behind = session_is_behind(call->session);
    call->session->awaits_reader |= behind;
    pipe_reader_pause(job->out.pipe_reader, behind);
    pipe_reader_pause(job->err.pipe_reader, behind);
}

void exec_stream_resize(const AgentSession *session, const Json *params) {
    AUTO_FREE char *id = json_cstring(json_get(params, "job"));
    if (id && session->verb == SESSION_VERB_EXEC)
        job_resize(job_find(session, id), params);
}
