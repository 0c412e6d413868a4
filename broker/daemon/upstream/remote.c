#include "broker/daemon/upstream/remote.h"

#include "broker/mcp/failure.h"

#define MAX_RETRY_AFTER_S 3600

bool remote_take_failure(Upstream *upstream, const Rpc *rpc, Reply *reply, Error *problem) {
    const Json *failure = upstream->remote ? json_get(rpc->root, FAILURE_KEY) : NULL;
    if (!failure)
        return false;
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) clean = {0};
    redact_text(broker.redactor, &clean, json_string(json_get(rpc->error, "message"), &scratch));
    error_set(problem, "%s", buf_text(&clean));

    FailureKind kind = (FailureKind)json_double(json_get(failure, "kind"), FAILURE_LOST);
    double wait = json_double(json_get(failure, "retryAfter"), 0);
    if (wait > 0)
        upstream->breaker.asked_until_ms =
            clock_ms() + 1000 * (uint64_t)MIN(wait, MAX_RETRY_AFTER_S);
    bool sent = json_is_true(json_get(failure, "sent"));
    bool answered = kind == FAILURE_REFUSED || kind == FAILURE_BROKEN;
    bool lost = !answered && kind != FAILURE_LOGIN && upstream->state != UPSTREAM_STARTING;
    *reply = (Reply){lost ? REPLY_LOST : REPLY_INVALID,
                     NULL,
                     problem->text,
                     sent,
                     failure,
                     .blameless = kind == FAILURE_REFUSED || kind == FAILURE_LOGIN,
                     .connect_timed_out = kind == FAILURE_SLOW};
    if (lost && kind != FAILURE_RENEWED)
        breaker_note(&upstream->breaker, false);

    /* A legacy server may answer the first request in any way; nothing else is worth a second. */
    if (upstream->state == UPSTREAM_STARTING && (wait > 0 || !sent || kind == FAILURE_LOGIN)) {
        upstream->start_timed_out = kind == FAILURE_SLOW ? "connect" : NULL;
        upstream_stop(upstream, problem->text);
        if (kind == FAILURE_LOGIN) /* a login must take effect at once */
            breaker_note(&upstream->breaker, true);
    }
    return true;
}
