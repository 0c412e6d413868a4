/*
 * A `ui://` resource is a page that the agent's host will run. Like a tool, it is remembered when
 * first seen, and what differs later waits for a person. Its pin is a catalog of its own, under the
 * key "SERVER\nHASH" by its URI, with the page's hash and all its metadata.
 */
#include "broker/daemon/call/call.h"

#define PIN_VERSION 1
/* For a page that no tool names, since a server may make up any number of those. */
#define UNNAMED_KEEP_MS ((uint64_t)35 * 24 * 3600 * 1000)

static void on_pin(void *context, const StoreEntry *entries, size_t count, const char *problem) {
    Call *call = context;
    call->pass.store_wait = NULL;
    if (problem) {
        call_fail(call, STATUS_FAILED, "Its pin cannot be read: %s.", problem);
        return;
    }
    call->app_pin.read = true;
    call->app_pin.saved = count ? str_dup(entries[0].value) : NULL;
    call_advance(call);
}

Step app_pin_read(Call *call) {
    if (call->method != METHOD_READ || call->app_pin.read)
        return STEP_GO;
    AUTO_FREE char *uri = json_cstring(json_get(call->arguments, "uri"));
    if (!uri || !is_app_uri(uri))
        return STEP_GO;
    if (!call->app_pin.key)
        call->app_pin.key = xprintf("%s\n%s", call->run_server->name, digest_of(str(uri)).hex);
    if (call_waited(call, PEER_WAIT_MS))
        return call_fail(call, STATUS_FAILED, "Its pin cannot be read. Try again.");
    if (!call->pass.store_wait)
        call->pass.store_wait =
            store_read(broker.store, SPACE_PIN, call->app_pin.key, false, on_pin, call);
    return STEP_WAIT;
}

static void add_canonical(Buf *out, const char *key, const Json *value) {
    if (!value)
        return;
    json_put_key(out, key);
    json_put_canonical(out, value);
}

static void describe(const Call *call, const Json *result, Buf *out) {
    const Json *uri = json_get(call->arguments, "uri");
    SCOPED(Buf) scratch = {0};
    buf_putc(out, '{');
    json_add_number(out, "version", PIN_VERSION);
    buf_puts(out, ",\"apps\":[{");
    add_canonical(out, "name", uri);
    JSON_EACH (item, call->upstream->offers[OFFER_RESOURCES].items) {
        if (json_equal(json_get(item, "uri"), uri)) {
            add_canonical(out, "listed_meta", json_get(item, "_meta"));
            break;
        }
    }
    json_open(out, "contents", '[');
    JSON_EACH (item, json_get(result, "contents")) {
        json_add_spliced(out, str("{"));
        LIST_EACH (key, LIST("uri", "mimeType", "_meta"))
            add_canonical(out, key, json_get(item, key));
        LIST_EACH (key, LIST("text", "blob")) {
            if (!json_get(item, key))
                continue;
            Str bytes = json_string(json_get(item, key), &scratch);
            json_open(out, key, '{');
            json_add_number(out, "bytes", bytes.len);
            json_add_text(out, "sha256", digest_of(bytes).hex);
            buf_putc(out, '}');
        }
        buf_putc(out, '}');
    }
    buf_puts(out, "]}]}");
}

static void record_change(const Call *call, bool held) {
    SCOPED(Buf) fields = {0};
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) uri = {0};
    redact_text(broker.redactor, &uri, json_string(json_get(call->arguments, "uri"), &scratch));
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", held ? "hold" : "warn");
    json_add_text(&fields, "server", call->run_server->name);
    json_add_list(&fields, "added", NULL);
    json_add_list(&fields, "changed", LIST(buf_text(&uri)));
    json_add_bool(&fields, "instructions_changed", false);
    buf_putc(&fields, '}');
    broker_record("pin", run_origin(call->session->run), call->call_id.text, &fields);
}

/* An empty `value` removes it. */
static bool save(const Call *call, Space space, Str value) {
    return store_write(broker.store,
                       (Message_state_write){.space = space,
                                             .key = call->app_pin.key,
                                             .value = value,
                                             .keep_ms = call->app ? 0 : UNNAMED_KEEP_MS,
                                             .remove = !value.len});
}

static void on_held(void *context, const char *problem UNUSED) {
    Call *call = context;
    call->pass.store_wait = NULL;
    call_fail(call, STATUS_DENIED,
              "This page is held, because it has changed since it was pinned. The user can check "
              "`postern pins`, and run `postern pins accept %s`.",
              call->run_server->name);
}

bool app_pin_hold(Call *call, const Json *result) {
    SCOPED(Buf) seen = {0};
    if (!call->app_pin.read)
        return false;
    describe(call, result, &seen);
    const ServerConfig *server = config_server(broker.config, call->run_server->name);
    const bool differs = call->app_pin.saved && !streq(call->app_pin.saved, seen.data);
    const bool holds = differs && (!server || server->hold_pins);
    if (differs)
        record_change(call, holds);
    if (!holds && !save(call, SPACE_PIN, buf_str(&seen))) {
        call_fail(call, STATUS_FAILED, "This page has too much metadata to be pinned.");
        return true;
    }
    save(call, SPACE_HELD, holds ? buf_str(&seen) : (Str){0});
    if (holds) /* so that `postern pins` has it by the time that anyone is told */
        call->pass.store_wait = store_sync(broker.store, on_held, call);
    return holds;
}

void app_pin_clear(AppPin *pin) {
    free(pin->key);
    free(pin->saved);
}
