/* Calls that are held back: a write whose earlier outcome is in doubt, a failure that a model keeps
 * repeating, and any call to a server whose circuit breaker is open. */
#include "broker/daemon/call/call.h"
#include "broker/daemon/core/state_cache.h"

#include <inttypes.h>

#define FIRST_BACKOFF_MS 1000
#define FAILURE_MEMORY_MS 120000
#define MAX_FAILURES_KEPT 1024

typedef struct Failures {
    unsigned count;
    uint64_t last_ms;
} Failures;

static uint64_t whole_seconds(uint64_t ms) {
    return (ms + 999) / 1000;
}

static Step hold_doubtful(Call *call) {
    const char *doubt = call->may_write ? state_cache_get(SPACE_DOUBT, call_hash(call)) : NULL;
    if (!doubt || call->tool->idempotent_hint)
        return STEP_GO;
    AUTO_FREE char *earlier = xstrdup(doubt);
    state_cache_set(SPACE_DOUBT, call_hash(call), NULL);
    return call_fail(call, STATUS_FAILED,
                     "The same call (%s) was sent before and its outcome is unknown, so it may "
                     "already have happened. Check that first. If it must be done again, repeat "
                     "it now: the next one is sent.",
                     earlier);
}

static Step hold_failing(Call *call) {
    const Map *all = &call->session->run->failures;
    const Failures *failures = all->count ? map_get(all, str(call_hash(call))) : NULL;
    size_t retries = broker.config->limits.retries;
    if (!failures || failures->count <= retries)
        return STEP_GO;
    uint64_t waited = clock_ms() - failures->last_ms;
    uint64_t wait = backoff_ms(FIRST_BACKOFF_MS, (unsigned)(failures->count - retries - 1));
    if (waited >= wait)
        return STEP_GO;
    return call_fail(call, STATUS_FAILED,
                     "This same call has failed %u times in a row. Change it or try another way; "
                     "as it is, you may retry in %" PRIu64 " s.",
                     failures->count, whole_seconds(wait - waited));
}

Step backoff_check_breaker(Call *call, const Upstream *upstream) {
    uint64_t wait = breaker_wait_ms(&upstream->breaker);
    if (!wait)
        return STEP_GO;
    if (upstream->breaker.asked_until_ms > upstream->breaker.open_until_ms)
        return call_fail(call, STATUS_FAILED,
                         "The server %s has asked for a pause. You may retry in %" PRIu64 " s.",
                         upstream->name, whole_seconds(wait));
    return call_fail(call, STATUS_FAILED,
                     "The server %s has failed %u times in a row, so its circuit breaker is open. "
                     "You may retry in %" PRIu64 " s.%s%s",
                     upstream->name, upstream->breaker.failures, whole_seconds(wait),
                     upstream->problem ? " Its last problem: " : "",
                     upstream->problem ? upstream->problem : "");
}

Step backoff_hold_back(Call *call) {
    /* The same keys may be typed into a job again and again, and mean something else each time. */
    if (call->past_backoff || !(call->run_server || call->builtin == BUILTIN_COMMAND))
        return STEP_GO;
    if (call->may_write && !state_cache_loaded())
        return call_waited(call, PEER_WAIT_MS)
                   ? call_fail(call, STATUS_FAILED,
                               "Postern's audit log does not answer, and nothing that may write is "
                               "sent unrecorded. Try again in a moment.")
                   : STEP_WAIT;
    const Binding *binding =
        call->run_server ? bindings_find(&call->session->bindings, call_server(call)) : NULL;
    /* The warning about a doubt is given once, so it comes last of the three. */
    if ((binding && binding->upstream &&
         backoff_check_breaker(call, binding->upstream) != STEP_GO) ||
        hold_failing(call) != STEP_GO || hold_doubtful(call) != STEP_GO)
        return STEP_ENDED;
    call->past_backoff = true;
    return STEP_GO;
}

static void count_failure(Call *call) {
    Map *all = &call->session->run->failures;
    Failures *failures = map_get(all, str(call_hash(call)));
    if (!failures) {
        if (all->count == MAX_FAILURES_KEPT)
            map_free_values(all);
        failures = NEW(Failures);
        map_put(all, str(call_hash(call)), failures);
    }
    failures->count = clock_ms() - failures->last_ms > FAILURE_MEMORY_MS ? 1 : failures->count + 1;
    failures->last_ms = clock_ms();
}

void backoff_note_end(Call *call, Status status) {
    Map *all = &call->session->run->failures;
    /* A command that exits with an error has done its job: a test that fails, say. */
    bool failed = status == STATUS_TOOL_ERROR ? !call->command : status != STATUS_OK;
    if (!call->sent || status == STATUS_CANCELLED)
        return;
    if (failed)
        count_failure(call);
    else if (call->may_write) /* it may have mended whatever the others failed on */
        map_free_values(all);
    else if (all->count)
        free(map_remove(all, str(call_hash(call))));
    if (call->may_write && !call->tool->idempotent_hint &&
        (status == STATUS_TIMEOUT || status == STATUS_UNKNOWN))
        state_cache_set(SPACE_DOUBT, call_hash(call), call->call_id.text);
}
