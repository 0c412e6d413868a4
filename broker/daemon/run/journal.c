/* What a run needs to resume: its servers, the hash of each frozen catalog, and its load order. */
#include "broker/daemon/run/run.h"

#define JOURNAL_VERSION 1
#define DAY_MS ((uint64_t)24 * 3600 * 1000)
#define JOURNAL_KEEP_MS (30 * DAY_MS)
/* Written again after a day's use, a catalog outlives every journal that names it. */
#define CATALOG_KEEP_MS (JOURNAL_KEEP_MS + 2 * DAY_MS)

static void save_catalog(const RunServer *run_server) {
    static Map saved;
    static uint64_t saved_since_ms;
    if (clock_wall_ms() - saved_since_ms > DAY_MS) {
        map_clear(&saved);
        saved_since_ms = clock_wall_ms();
    }
    if (map_put(&saved, str(run_server->frozen_hash.hex), &saved))
        return;
    SCOPED(Buf) value = {0};
    catalog_encode(run_server->frozen, &value);
    store_write(broker.store, (Message_state_write){.space = SPACE_CATALOG,
                                                    .key = run_server->frozen_hash.hex,
                                                    .value = buf_str(&value),
                                                    .keep_ms = CATALOG_KEEP_MS});
}

static void put_run_server(Buf *out, const RunServer *run_server) {
    json_add_spliced(out, str("{"));
    json_add_text(out, "name", run_server->name);
    json_add_text(out, "prefix", run_server->prefix);
    if (run_server->state == RUN_SERVER_JOINED) {
        save_catalog(run_server);
        json_add_text(out, "identity", run_server->identity);
        json_add_text(out, "catalog", run_server->frozen_hash.hex);
        json_add_number(out, "turn", run_server->turn);
        json_add_list(out, "held", strings_list(&run_server->held));
        json_add_bool(out, "instructions_held", run_server->instructions_held);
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
    VEC_EACH (run_server, &run->servers)
        put_run_server(&value, run_server);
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
    VEC_EACH (run_server, &run->servers)
        if (run_server->state == RUN_SERVER_PINNING)
            return;
    for (;;) {
        RunServer *next = NULL;
        VEC_EACH (run_server, &run->servers)
            if (run_server->state == RUN_SERVER_FROZEN && (!next || run_server->turn < next->turn))
                next = run_server;
        if (!next)
            break;
        run_server_join(next);
    }
    VEC_EACH (name, &run->loaded_before) {
        RunTool *entry = map_get(&run->by_name, str(*name));
        if (entry && !entry->loaded) {
            entry->loaded = true;
            vec_push(&run->view.loaded, entry);
        }
    }
    run_begin(run, true);
}

static void on_catalog(void *context, const StoreEntry *entries, size_t count,
                       const char *problem) {
    RunServer *run_server = context;
    Error error = {"its tools are no longer stored"};
    run_server->read = NULL;
    run_server->frozen = count ? catalog_decode(entries[0].value, NULL, &error) : NULL;
    if (!run_server->frozen) {
        refuse(run_server->run, problem ? problem : error.text);
        return;
    }
    run_server->frozen_hash = catalog_hash(run_server->frozen);
    run_server->state = RUN_SERVER_FROZEN;
    resume_when_whole(run_server->run);
}

static bool read_run_server(RunServer *run_server, const Json *source) {
    AUTO_FREE char *hash = json_cstring(json_get(source, "catalog"));
    run_server->name = json_cstring(json_get(source, "name"));
    run_server->prefix = json_cstring(json_get(source, "prefix"));
    run_server->identity = json_cstring(json_get(source, "identity"));
    run_server->turn = (unsigned)json_double(json_get(source, "turn"), 0);
    run_server->instructions_held = json_is_true(json_get(source, "instructions_held"));
    read_texts(&run_server->held, json_get(source, "held"));
    if (!run_server->name || !run_server->prefix || (hash && !run_server->identity))
        return false;
    if (hash) {
        run_server->state = RUN_SERVER_PINNING;
        run_server->read =
            store_read(broker.store, SPACE_CATALOG, hash, false, on_catalog, run_server);
    }
    return true;
}

static void resume(Run *run, const Json *journal) {
    const Json *servers = json_get(journal, "servers");
    VEC_EACH (run_server, &run->servers)
        run_server_clear(run_server);
    vec_clear(&run->servers);
    /* All are added before any is read, since reads keep their addresses. */
    JSON_EACH (source, servers)
        vec_push(&run->servers, (RunServer){.run = run});
    const Json *next = json_first(servers, JSON_ARRAY);
    for (size_t i = 0; next && i < run->servers.count; i++, next = json_after(servers, next)) {
        RunServer *run_server = &run->servers.data[i];
        if (!read_run_server(run_server, next)) {
            run_server->state = RUN_SERVER_PINNING;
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
