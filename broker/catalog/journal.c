/* What a run needs to resume: its servers, the hash of each frozen catalog, and its load order. */
#include "broker/catalog/run.h"

#define JOURNAL_VERSION 1
#define DAY_MS ((uint64_t)24 * 3600 * 1000)
#define JOURNAL_KEEP_MS (30 * DAY_MS)
/* Written again after a day's use, a catalog outlives every journal that names it. */
#define CATALOG_KEEP_MS (JOURNAL_KEEP_MS + 2 * DAY_MS)

static void save_catalog(const Member *member) {
    static Map saved;
    static uint64_t saved_since_ms;
    if (clock_wall_ms() - saved_since_ms > DAY_MS) {
        map_clear(&saved);
        saved_since_ms = clock_wall_ms();
    }
    if (map_put(&saved, str(member->frozen_hash.hex), &saved))
        return;
    SCOPED(Buf) value = {0};
    catalog_encode(member->frozen, &value);
    store_write(broker.store, (Message_state_write){.space = SPACE_CATALOG,
                                                    .key = member->frozen_hash.hex,
                                                    .value = buf_str(&value),
                                                    .keep_ms = CATALOG_KEEP_MS});
}

static void put_member(Buf *out, const Member *member) {
    json_add_spliced(out, str("{"));
    json_add_text(out, "name", member->name);
    json_add_text(out, "prefix", member->prefix);
    if (member->state == MEMBER_JOINED) {
        save_catalog(member);
        json_add_text(out, "identity", member->identity);
        json_add_text(out, "catalog", member->frozen_hash.hex);
        json_add_number(out, "turn", member->turn);
        json_add_list(out, "held", strings_list(&member->held));
        json_add_bool(out, "instructions_held", member->instructions_held);
    }
    buf_putc(out, '}');
}

void journal_save(const Run *run) {
    if (!run->journaled)
        return;
    SCOPED(Buf) value = {0};
    buf_putc(&value, '{');
    json_add_number(&value, "version", JOURNAL_VERSION);
    json_add_number(&value, "started", run->started_wall_ms);
    json_add_text(&value, "view", run->view.hash.hex);
    json_open(&value, "servers", '[');
    VEC_EACH (member, &run->members)
        put_member(&value, member);
    buf_putc(&value, ']');
    json_open(&value, "loaded", '[');
    VEC_EACH (entry, &run->view.loaded) {
        json_put_comma(&value);
        json_put_string(&value, str((*entry)->name.text));
    }
    buf_puts(&value, "]}");
    store_write(broker.store, (Message_state_write){.space = SPACE_RUN,
                                                    .key = run->id,
                                                    .value = buf_str(&value),
                                                    .keep_ms = JOURNAL_KEEP_MS});
}

/* To start afresh under the same name would widen the run. */
static void refuse(Run *run, const char *why) {
    if (!run->problem)
        run->problem = xprintf("the run %s cannot be resumed: %s; choose another id", run->id, why);
    broker_wake();
}

static void read_texts(Strings *out, const Json *array) {
    JSON_EACH (item, array) {
        char *text = json_cstring(item);
        if (text)
            strings_add_owned(out, text);
    }
}

static void resume_when_whole(Run *run) {
    VEC_EACH (member, &run->members)
        if (member->state == MEMBER_PINNING)
            return;
    for (;;) {
        Member *next = NULL;
        VEC_EACH (member, &run->members)
            if (member->state == MEMBER_FROZEN && (!next || member->turn < next->turn))
                next = member;
        if (!next)
            break;
        member_join(next);
    }
    VEC_EACH (name, &run->loaded_before) {
        Entry *entry = map_get(&run->by_name, str(*name));
        if (entry && !entry->loaded) {
            entry->loaded = true;
            vec_push(&run->view.loaded, entry);
        }
    }
    run_begin(run, true);
}

static void on_catalog(void *context, const StoreEntry *entries, size_t count,
                       const char *problem) {
    Member *member = context;
    Error error = {"its tools are no longer stored"};
    member->read = NULL;
    member->frozen = count ? catalog_decode(entries[0].value, NULL, &error) : NULL;
    if (!member->frozen) {
        refuse(member->run, problem ? problem : error.text);
        return;
    }
    member->frozen_hash = catalog_hash(member->frozen);
    member->state = MEMBER_FROZEN;
    resume_when_whole(member->run);
}

static bool read_member(Member *member, const Json *source) {
    AUTO_FREE char *hash = json_cstring(json_get(source, "catalog"));
    member->name = json_cstring(json_get(source, "name"));
    member->prefix = json_cstring(json_get(source, "prefix"));
    member->identity = json_cstring(json_get(source, "identity"));
    member->turn = (unsigned)json_double(json_get(source, "turn"), 0);
    member->instructions_held = json_is_true(json_get(source, "instructions_held"));
    read_texts(&member->held, json_get(source, "held"));
    if (!member->name || !member->prefix || (hash && !member->identity))
        return false;
    if (hash) {
        member->state = MEMBER_PINNING;
        member->read = store_read(broker.store, SPACE_CATALOG, hash, false, on_catalog, member);
    }
    return true;
}

static void resume(Run *run, const Json *journal) {
    const Json *servers = json_get(journal, "servers");
    VEC_EACH (member, &run->members)
        member_clear(member);
    vec_clear(&run->members);
    /* All are added before any is read, since reads keep their addresses. */
    JSON_EACH (source, servers)
        vec_push(&run->members, (Member){.run = run});
    const Json *next = json_first(servers, JSON_ARRAY);
    for (size_t i = 0; next && i < run->members.count; i++, next = json_after(servers, next)) {
        Member *member = &run->members.data[i];
        if (!read_member(member, next)) {
            member->state = MEMBER_PINNING;
            refuse(run, "its journal is damaged");
            return;
        }
    }
    run->started_wall_ms = (uint64_t)json_double(json_get(journal, "started"), 0);
    read_texts(&run->loaded_before, json_get(journal, "loaded"));
    resume_when_whole(run);
}

static void on_journal(void *context, const StoreEntry *entries, size_t count,
                       const char *problem) {
    Run *run = context;
    SCOPED(JsonDoc) doc = {0};
    Error error;
    run->read = NULL;
    const Json *journal = count ? json_parse(&doc, entries[0].value, &error) : NULL;
    if (problem)
        refuse(run, problem);
    else if (count == 0)
        run_begin(run, false);
    else if (json_double(json_get(journal, "version"), 0) != JOURNAL_VERSION)
        refuse(run, "another version of Postern stored it");
    else
        resume(run, journal);
}

void journal_restore(Run *run) {
    run->read = store_read(broker.store, SPACE_RUN, run->id, false, on_journal, run);
}
