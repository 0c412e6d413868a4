#include "broker/daemon/call/outbound.h"
#include "broker/daemon/call/script.h"

#define GAP_MS 150
#define BEAT_MS 2000
#define MAX_MESSAGE_BYTES (4 * KIB)
/* Progress must rise, so a wait counts in steps too small to hide any of the server's own. */
#define BEAT_STEP 1e-6

static void on_timer(void *context);

static void start_timer(Call *call, uint64_t ms) {
    if (!call->progress.timer)
        call->progress.timer = timer_new(on_timer, call);
    timer_start(call->progress.timer, ms);
}

static void send_pending(Call *call) {
    CallProgress *progress = &call->progress;
    uint64_t since = clock_ms() - progress->sent_ms;
    if (since <= GAP_MS || session_is_behind(call->session)) {
        start_timer(call, GAP_MS + 1 - (since <= GAP_MS ? since : 0));
        return;
    }
    Buf *out = session_output(call->session, call->channel);
    rpc_open_request(out, (Str){0}, "notifications/progress");
    json_add_raw(out, "progressToken", json_raw(progress->token));
    json_add_spliced(out, buf_str(&progress->pending));
    outbound_close(call->session, call, "notifications/progress", out);
    buf_resize(&progress->pending, 0);
    progress->sent_ms = clock_ms();
    if (progress->waiting_for)
        start_timer(call, BEAT_MS);
}

/* Where to write the members of the next notification, or NULL if it is not to be sent. */
static Buf *offer(Call *call, double value) {
    CallProgress *progress = &call->progress;
    bool wanted = json_is(progress->token, JSON_STRING) || json_is(progress->token, JSON_NUMBER);
    if (!wanted || call->unanswered || (progress->told_any && value <= progress->told))
        return NULL;
    progress->told_any = true;
    progress->told = value;
    buf_clear(&progress->pending);
    return &progress->pending;
}

static void beat(Call *call) {
    CallProgress *progress = &call->progress;
    double value = progress->told + BEAT_STEP;
    Buf *members = offer(call, value);
    if (!members)
        return;
    buf_printf(members, "\"progress\":%.6f", value);
    json_add_text(members, "message", progress->waiting_for);
    send_pending(call);
}

static void on_timer(void *context) {
    Call *call = context;
    if (call->progress.pending.len)
        send_pending(call);
    else if (call->progress.waiting_for)
        beat(call);
}

void progress_count_wait(Call *call, bool waiting) {
    CallProgress *progress = &call->progress;
    if (progress->wait_began_us)
        progress->waited_us += clock_us() - progress->wait_began_us;
    progress->wait_began_us = waiting ? clock_us() : 0;
}

void progress_wait_for(Call *call, const char *approval) {
    progress_count_wait(call, approval);
    bool begins = approval && !call->progress.waiting_for;
    free(steal(&call->progress.waiting_for));
    if (approval)
        call->progress.waiting_for =
            xprintf("Waiting for a person's approval%s%s", approval[0] ? ": " : "", approval);
    if (begins)
        beat(call);
    if (call->session->script)
        script_note_wait(call->session->script);
}

void progress_take(Call *call, const Json *params) {
    CallProgress *progress = &call->progress;
    const Json *number = json_get(params, "progress"), *total = json_get(params, "total");
    const Json *message = json_get(params, "message");
    double value = json_double(number, 0);
    if (!json_is(number, JSON_NUMBER) || (progress->any && value <= progress->latest))
        return;
    progress->any = true;
    progress->latest = value;
    if (call->timeouts.idle_from_start || !call->command)
        call_prolong(call);
    Buf *members = offer(call, value);
    if (!members)
        return;
    json_add_raw(members, "progress", json_raw(number));
    if (json_is(total, JSON_NUMBER))
        json_add_raw(members, "total", json_raw(total));
    if (json_is(message, JSON_STRING) && message->len <= MAX_MESSAGE_BYTES)
        json_add_raw(members, "message", json_raw(message));
    /* A command's last output comes just before its result, and the official client takes progress
     * that it reads together with the result for a fault of the connection. */
    if (!call->command)
        send_pending(call);
    else if (!progress->timer || !timer_running(progress->timer))
        start_timer(call, GAP_MS + 1);
}

void progress_clear(CallProgress *progress) {
    timer_free(progress->timer);
    buf_clear(&progress->pending);
    free(progress->waiting_for);
    *progress = (CallProgress){0};
}
