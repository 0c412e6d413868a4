/* Calls that were made before: idempotency keys, writes in doubt, and failures that a model
 * repeats. */
#include "broker/daemon/call/call.h"
#include "broker/daemon/core/state_cache.h"

#include <assert.h>
#include <inttypes.h>

#define KEY_VERSION 1
#define KEY_MAX_BYTES 256
#define KEY_KEEP_MS ((uint64_t)7 * 24 * 3600 * 1000)
#define KEY_MAX_RESULT_BYTES (16 * MIB)
#define FIRST_BACKOFF_MS 1000
#define FAILURE_MEMORY_MS 120000
#define MAX_FAILURES_KEPT 1024

typedef struct Failures {
    unsigned count;
    uint64_t last_ms;
} Failures;

static Map key_owners; /* calls in flight, by their idempotency key */

static void key_enter(Repeat *repeat, KeyState next) {
    assert(next > repeat->state);
    repeat->state = next;
}

static bool owns_key(const Repeat *repeat) {
    return repeat->state >= KEY_OWNED;
}

static void on_earlier(void *context, const StoreEntry *entries, size_t count,
                       const char *problem) {
    Call *call = context;
    call->pass.store_wait = NULL;
    if (problem) {
        call_fail(call, STATUS_FAILED, "Its idempotency key cannot be looked up: %s.", problem);
        return;
    }
    key_enter(&call->repeat, KEY_LOOKED_UP);
    call->repeat.earlier = count ? str_dup(entries[0].value) : NULL;
    call_advance(call);
}

static Step replay(Call *call) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const Json *earlier =
        json_parse_deep(&doc, str(call->repeat.earlier), 2 * JSON_MAX_DEPTH, &error);
    const Json *result = json_get(earlier, "result");
    AUTO_FREE char *status = json_cstring(json_get(earlier, "status"));
    AUTO_FREE char *call_id = json_cstring(json_get(earlier, "call_id"));
    if (json_double(json_get(earlier, "version"), 0) != KEY_VERSION || !call_id ||
        !json_string_is(json_get(earlier, "call_hash"), call_hash(call)))
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "This idempotency key was already used with another tool or other "
                         "arguments. Use a new key for a new operation.");
    key_enter(&call->repeat, KEY_REPLAYED);
    json_add_text(&call->facts, "replay_of", call_id);
    if (result)
        return call_finish(
            call, json_is_true(json_get(result, "isError")) ? STATUS_TOOL_ERROR : STATUS_OK,
            result);
    return call_fail(call, STATUS_UNKNOWN,
                     "The earlier call with this idempotency key (%s) was sent and ended as `%s`, "
                     "with no result that could be kept. It may already have happened. Check that, "
                     "and use a new key to send it again.",
                     call_id, status ? status : "unknown");
}

Step repeat_replay(Call *call) {
    const Json *key = json_get(call->meta, "postern/idempotencyKey");
    Repeat *repeat = &call->repeat;
    if (!key || !(call->target || call->command))
        return STEP_GO;
    if (!json_is(key, JSON_STRING) || key->len <= 2 || key->len - 2 > KEY_MAX_BYTES)
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "postern/idempotencyKey must be a string of 1 to %d bytes.",
                         KEY_MAX_BYTES);
    if (!repeat->key) {
        SCOPED(Buf) scratch = {0};
        /* One caller must not be handed another's result. */
        Str caller = str(call->session->run->caller.user);
        repeat->key = xstrdup(DIGEST_OF(caller, json_string(key, &scratch)).hex);
    }
    if (!owns_key(repeat)) {
        bool waited = repeat->state == KEY_QUEUED;
        if (map_get(&key_owners, str(repeat->key))) {
            if (!waited)
                key_enter(repeat, KEY_QUEUED);
            return STEP_WAIT;
        }
        map_put(&key_owners, str(repeat->key), call);
        key_enter(repeat, KEY_OWNED);
        if (waited)
            return STEP_AGAIN;
    }
    if (repeat->state >= KEY_LOOKED_UP)
        return repeat->earlier ? replay(call) : STEP_GO;
    if (call_waited(call, PEER_WAIT_MS))
        return call_fail(call, STATUS_FAILED,
                         "Its idempotency key cannot be looked up. Try again.");
    if (!call->pass.store_wait)
        call->pass.store_wait =
            store_read(broker.store, SPACE_IDEMPOTENCY, repeat->key, false, on_earlier, call);
    return STEP_WAIT;
}

static void save_under_key(Call *call, const char *status, const Json *result) {
    SCOPED(Buf) value = {0};
    buf_putc(&value, '{');
    json_add_number(&value, "version", KEY_VERSION);
    json_add_text(&value, "call_id", call->call_id.text);
    json_add_text(&value, "call_hash", call_hash(call));
    json_add_text(&value, "status", status);
    if (result && result->len <= KEY_MAX_RESULT_BYTES)
        json_add_raw(&value, "result", json_raw(result));
    buf_putc(&value, '}');
    store_write(broker.store, (Message_state_write){.space = SPACE_IDEMPOTENCY,
                                                    .key = call->repeat.key,
                                                    .value = buf_str(&value),
                                                    .keep_ms = KEY_KEEP_MS});
}

void repeat_mark(Call *call) {
    if (!owns_key(&call->repeat))
        return;
    key_enter(&call->repeat, KEY_MARKED);
    save_under_key(call, NULL, NULL);
}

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

Step repeat_check_breaker(Call *call, const Upstream *upstream) {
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

Step repeat_hold_back(Call *call) {
    if (call->repeat.let_through || !(call->run_server || call->command))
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
         repeat_check_breaker(call, binding->upstream) != STEP_GO) ||
        hold_failing(call) != STEP_GO || hold_doubtful(call) != STEP_GO)
        return STEP_ENDED;
    call->repeat.let_through = true;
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

static void note_outcome(Call *call, Status status) {
    Map *all = &call->session->run->failures;
    /* A command that exits with an error has done its job: a test that fails, say. */
    bool failed = status == STATUS_TOOL_ERROR ? !call->command : status != STATUS_OK;
    if (status == STATUS_CANCELLED)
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

void repeat_note_end(Call *call, Status status, const Json *result) {
    Repeat *repeat = &call->repeat;
    bool answered = status == STATUS_OK || status == STATUS_TOOL_ERROR;
    if (call->sent)
        note_outcome(call, status);
    if (owns_key(repeat) && call->sent && (answered || call->may_write))
        save_under_key(call, status_names[status], answered ? result : NULL);
    else if (repeat->state == KEY_MARKED)
        store_write(
            broker.store,
            (Message_state_write){.space = SPACE_IDEMPOTENCY, .key = repeat->key, .remove = true});
}

void repeat_clear(Call *call) {
    if (owns_key(&call->repeat)) {
        map_remove(&key_owners, str(call->repeat.key));
        broker_wake();
    }
    free(call->repeat.key);
    free(call->repeat.earlier);
    call->repeat = (Repeat){0};
}
