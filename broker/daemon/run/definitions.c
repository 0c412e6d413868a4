/* The definition behind each tool_hash, in the audit log. */
#include "broker/daemon/run/run.h"

#define RECORD_BYTES MIB
/* A catalog in use is recorded again this often, so that a log cut by age still has it. */
#define RECORD_AGAIN_MS ((uint64_t)7 * 24 * 3600 * 1000)

static char *marker_key(const RunServer *run_server) {
    return xprintf("recorded/%s",
                   DIGEST_OF(str(run_server->name), str(catalog_hash(run_server->listed).hex)).hex);
}

/* A schema's keys only name arguments, so one that looks secret hides nothing. */
static void put_definition(Buf *out, const Json *definition) {
    SCOPED(Buf) clean = {0};
    SCOPED(JsonDoc) doc = {0};
    Error error;
    redact_text(broker.redactor, &clean, json_raw(definition));
    const Json *kept = json_parse(&doc, buf_str(&clean), &error);
    if (kept)
        json_put_compact(out, kept);
    else
        redact_json(broker.redactor, out, definition, (RedactLimits){0});
}

/* Returns the index of the first tool that did not fit. */
static size_t record_definitions(const RunServer *run_server, size_t next) {
    const Catalog *catalog = run_server->listed;
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "server", run_server->name);
    json_open(&fields, "tools", '[');
    for (; next < catalog->tools.count && fields.len < RECORD_BYTES; next++) {
        const Tool *tool = catalog->tools.data[next];
        json_add_spliced(&fields, str("{"));
        json_add_text(&fields, "tool_hash", tool->hash.hex);
        json_add_text(&fields, "withheld", tool->problem);
        if (tool->definition->len <= TOOL_MAX_BYTES) {
            json_put_key(&fields, "definition");
            put_definition(&fields, tool->definition);
        }
        buf_putc(&fields, '}');
    }
    buf_puts(&fields, "]}");
    broker_record("catalog", run_origin(run_server->run), NULL, &fields);
    return next;
}

static void on_marker(void *context, const StoreEntry *entries UNUSED, size_t count,
                      const char *problem UNUSED) {
    RunServer *run_server = context;
    run_server->marker_read = NULL;
    if (count > 0)
        return;
    for (size_t next = 0; next < run_server->listed->tools.count;)
        next = record_definitions(run_server, next);
    AUTO_FREE char *key = marker_key(run_server);
    store_write(broker.store, (Message_state_write){.space = SPACE_CATALOG,
                                                    .key = key,
                                                    .value = str("1"),
                                                    .keep_ms = RECORD_AGAIN_MS});
}

void definitions_record(RunServer *run_server) {
    AUTO_FREE char *key = marker_key(run_server);
    run_server->marker_read =
        store_read(broker.store, SPACE_CATALOG, key, false, on_marker, run_server);
}
