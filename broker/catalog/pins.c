/* A server's catalog is remembered when first seen. What differs later waits for a person. */
#include "broker/catalog/run.h"
#include "broker/memory.h"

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
static void save(const Member *member, Space space, const Catalog *catalog) {
    SCOPED(Buf) value = {0};
    if (catalog)
        catalog_encode(catalog, &value);
    store_write(broker.store, (Message_state_write){.space = space,
                                                    .key = member->name,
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

static void record_difference(const Member *member, const Difference *difference, bool held) {
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", held ? "hold" : "warn");
    json_add_text(&fields, "server", member->name);
    json_add_list(&fields, "added", strings_list(&difference->added));
    json_add_list(&fields, "changed", strings_list(&difference->changed));
    json_add_bool(&fields, "instructions_changed", difference->instructions);
    buf_putc(&fields, '}');
    broker_record("pin", run_origin(member->run), NULL, &fields);
}

static Catalog *withhold(Member *member, const Catalog *pinned, const Difference *difference) {
    Catalog *frozen = catalog_new(pinned->instructions);
    VEC_EACH (tool, &member->listed->tools)
        if (tool_same(catalog_find(pinned, (*tool)->name), *tool))
            catalog_add(frozen, *tool);
    strings_add_all(&member->held, strings_list(&difference->changed));
    strings_add_all(&member->held, strings_list(&difference->added));
    member->instructions_held = difference->instructions;
    return frozen;
}

static void freeze(Member *member, const Catalog *pinned) {
    const ServerConfig *server = config_server(broker.config, member->name);
    SCOPED(Difference) difference = {0};
    bool differs = pinned && compare(pinned, member->listed, &difference);
    bool holds = differs && (!server || server->hold_pins);
    if (differs)
        record_difference(member, &difference, holds);
    if (!pinned || (differs && !holds))
        save(member, SPACE_PIN, member->listed);
    save(member, SPACE_HELD, holds ? member->listed : NULL);
    member->frozen = holds ? withhold(member, pinned, &difference) : catalog_ref(member->listed);
    member->frozen_hash = catalog_hash(member->frozen);
    member->state = MEMBER_FROZEN;

    const char *known = state_cache_get(SPACE_INSTRUCTIONS, member->name);
    if (!streq(known ? known : "", member->frozen->instructions))
        state_cache_set(SPACE_INSTRUCTIONS, member->name, member->frozen->instructions);
}

static void on_pin(void *context, const StoreEntry *entries, size_t count, const char *problem) {
    Member *member = context;
    Error error;
    member->read = NULL;
    AUTO(Catalog) *pinned = count ? catalog_decode(entries[0].value, member->listed, &error) : NULL;
    if (problem || (count && !pinned)) {
        AUTO_FREE char *why =
            xprintf("its pins cannot be read: %s", problem ? problem : error.text);
        member_fail(member, why);
    } else {
        freeze(member, pinned);
    }
    store_cancel(&member->marker_read);
    catalog_unref(steal(&member->listed));
    broker_wake();
}

void pins_freeze(Member *member) {
    definitions_record(member); /* first, since on_pin() lets go of `listed` */
    member->read = store_read(broker.store, SPACE_PIN, member->name, false, on_pin, member);
}
