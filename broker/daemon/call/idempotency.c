/* Idempotency keys: a call that repeats a key gets the earlier outcome, and is not sent again. */
#include "broker/daemon/call/call.h"

#include <assert.h>

#define KEY_VERSION 1
#define KEY_MAX_BYTES 256
#define KEY_KEEP_MS ((uint64_t)7 * 24 * 3600 * 1000)
#define KEY_MAX_RESULT_BYTES (16 * MIB)

static Map key_owners; /* calls in flight, by their idempotency key */

static void key_enter(Idempotency *claim, KeyState next) {
    assert(next > claim->state);
    claim->state = next;
}

static bool owns_key(const Idempotency *claim) {
    return claim->state >= KEY_OWNED;
}

static void on_earlier(void *context, const StoreEntry *entries, size_t count,
                       const char *problem) {
    Call *call = context;
    call->pass.store_wait = NULL;
    if (problem) {
        call_fail(call, STATUS_FAILED, "Its idempotency key cannot be looked up: %s.", problem);
        return;
    }
    key_enter(&call->idempotency, KEY_LOOKED_UP);
    call->idempotency.earlier = count ? str_dup(entries[0].value) : NULL;
    call_advance(call);
}

static Step replay(Call *call) {
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const Json *earlier =
        json_parse_deep(&doc, str(call->idempotency.earlier), 2 * JSON_MAX_DEPTH, &error);
    const Json *result = json_get(earlier, "result");
    AUTO_FREE char *status = json_cstring(json_get(earlier, "status"));
    AUTO_FREE char *call_id = json_cstring(json_get(earlier, "call_id"));
    if (json_double(json_get(earlier, "version"), 0) != KEY_VERSION || !call_id ||
        !json_string_is(json_get(earlier, "call_hash"), call_hash(call)))
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "This idempotency key was already used with another tool or other "
                         "arguments. Use a new key for a new operation.");
    key_enter(&call->idempotency, KEY_REPLAYED);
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

Step idempotency_replay(Call *call) {
    const Json *key = json_get(call->meta, "postern/idempotencyKey");
    Idempotency *claim = &call->idempotency;
    if (!key || !(call->target || call->command))
        return STEP_GO;
    if (!json_is(key, JSON_STRING) || key->len <= 2 || key->len - 2 > KEY_MAX_BYTES)
        return call_fail(call, STATUS_INVALID_ARGUMENTS,
                         "postern/idempotencyKey must be a string of 1 to %d bytes.",
                         KEY_MAX_BYTES);
    if (!claim->key) {
        SCOPED(Buf) scratch = {0};
        /* One caller must not be handed another's result. */
        Str caller = str(call->session->run->caller.user);
        claim->key = xstrdup(DIGEST_OF(caller, json_string(key, &scratch)).hex);
    }
    if (!owns_key(claim)) {
        bool waited = claim->state == KEY_QUEUED;
        if (map_get(&key_owners, str(claim->key))) {
            if (!waited)
                key_enter(claim, KEY_QUEUED);
            return STEP_WAIT;
        }
        map_put(&key_owners, str(claim->key), call);
        key_enter(claim, KEY_OWNED);
        if (waited)
            return STEP_AGAIN;
    }
    if (claim->state >= KEY_LOOKED_UP)
        return claim->earlier ? replay(call) : STEP_GO;
    if (call_waited(call, PEER_WAIT_MS))
        return call_fail(call, STATUS_FAILED,
                         "Its idempotency key cannot be looked up. Try again.");
    if (!call->pass.store_wait)
        call->pass.store_wait =
            store_read(broker.store, SPACE_IDEMPOTENCY, claim->key, false, on_earlier, call);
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
                                                    .key = call->idempotency.key,
                                                    .value = buf_str(&value),
                                                    .keep_ms = KEY_KEEP_MS});
}

void idempotency_mark(Call *call) {
    if (!owns_key(&call->idempotency))
        return;
    key_enter(&call->idempotency, KEY_MARKED);
    save_under_key(call, NULL, NULL);
}

void idempotency_note_end(Call *call, Status status, const Json *result) {
    Idempotency *claim = &call->idempotency;
    bool answered = status == STATUS_OK || status == STATUS_TOOL_ERROR;
    if (owns_key(claim) && call->sent && (answered || call->may_write))
        save_under_key(call, status_names[status], answered ? result : NULL);
    else if (claim->state == KEY_MARKED)
        store_write(
            broker.store,
            (Message_state_write){.space = SPACE_IDEMPOTENCY, .key = claim->key, .remove = true});
}

void idempotency_clear(Call *call) {
    if (owns_key(&call->idempotency)) {
        map_remove(&key_owners, str(call->idempotency.key));
        broker_wake();
    }
    free(call->idempotency.key);
    free(call->idempotency.earlier);
    call->idempotency = (Idempotency){0};
}
