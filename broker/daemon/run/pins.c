/* A server's catalog is remembered when first seen. What differs later waits for a person. */
#include "broker/daemon/core/state_cache.h"
#include "broker/daemon/run/run.h"

typedef struct Difference {
    Strings added, changed;
    bool instructions;
} Difference;

static void difference_clear(Difference *difference) {
    strings_clear(&difference->added);
    strings_clear(&difference->changed);
}
DEFINE_SCOPED(Difference, difference_clear)

/* A NULL catalog removes it. */
static void save(const RunServer *run_server, Space space, const Catalog *catalog) {
    SCOPED(Buf) value = {0};
    if (catalog)
        catalog_encode(catalog, &value);
    store_write(broker.store, (Message_state_write){.space = space,
                                                    .key = run_server->name,
                                                    .value = buf_str(&value),
                                                    .remove = !catalog});
}

static bool compare(const Catalog *pinned, const Catalog *listed, Difference *difference) {
    VEC_EACH (tool, &listed->tools) {
        const Tool *before = catalog_find(pinned, (*tool)->name);
        if (!tool_same(before, *tool))
            strings_add(before ? &difference->changed : &difference->added, (*tool)->name);
    }
    difference->instructions = !streq(pinned->instructions, listed->instructions);
    return difference->instructions || difference->added.count || difference->changed.count;
}

static void record_difference(const RunServer *run_server, const Difference *difference,
                              bool held) {
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", held ? "hold" : "warn");
    json_add_text(&fields, "server", run_server->name);
    json_add_list(&fields, "added", strings_list(&difference->added));
    json_add_list(&fields, "changed", strings_list(&difference->changed));
    json_add_bool(&fields, "instructions_changed", difference->instructions);
    buf_putc(&fields, '}');
    broker_record("pin", run_origin(run_server->run), NULL, &fields);
}

static Catalog *withhold(RunServer *run_server, const Catalog *pinned,
                         const Difference *difference) {
    Catalog *frozen = catalog_new(pinned->instructions);
    VEC_EACH (tool, &run_server->listed->tools)
        if (tool_same(catalog_find(pinned, (*tool)->name), *tool))
            catalog_add(frozen, *tool);
    strings_add_all(&run_server->held, strings_list(&difference->changed));
    strings_add_all(&run_server->held, strings_list(&difference->added));
    run_server->instructions_held = difference->instructions;
    return frozen;
}

static void freeze(RunServer *run_server, const Catalog *pinned) {
    const ServerConfig *server = config_server(broker.config, run_server->name);
    SCOPED(Difference) difference = {0};
    bool differs = pinned && compare(pinned, run_server->listed, &difference);
    bool holds = differs && (!server || server->hold_pins);
    if (differs)
        record_difference(run_server, &difference, holds);
    if (!pinned || (differs && !holds))
        save(run_server, SPACE_PIN, run_server->listed);
    save(run_server, SPACE_HELD, holds ? run_server->listed : NULL);
    run_server->frozen =
        holds ? withhold(run_server, pinned, &difference) : catalog_ref(run_server->listed);
    run_server->frozen_hash = catalog_hash(run_server->frozen);
    run_server->state = RUN_SERVER_FROZEN;

    const char *known = state_cache_get(SPACE_INSTRUCTIONS, run_server->name);
    if (!streq(known ? known : "", run_server->frozen->instructions))
        state_cache_set(SPACE_INSTRUCTIONS, run_server->name, run_server->frozen->instructions);
}

static void on_pin(void *context, const StoreEntry *entries, size_t count, const char *problem) {
    RunServer *run_server = context;
    Error error;
    run_server->read = NULL;
    AUTO(Catalog) *pinned =
        count ? catalog_decode(entries[0].value, run_server->listed, &error) : NULL;
    if (problem || (count && !pinned)) {
        AUTO_FREE char *why =
            xprintf("its pins cannot be read: %s", problem ? problem : error.text);
        run_server_fail(run_server, why);
    } else {
        freeze(run_server, pinned);
    }
    store_cancel(&run_server->marker_read);
    catalog_unref(steal(&run_server->listed));
    broker_wake();
}

void pins_freeze(RunServer *run_server) {
    definitions_record(run_server); /* first, since on_pin() lets go of `listed` */
    run_server->read =
        store_read(broker.store, SPACE_PIN, run_server->name, false, on_pin, run_server);
}
