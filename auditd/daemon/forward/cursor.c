#include "auditd/daemon/forward/cursor.h"

#include "protocol/json/splice.h"

#include <stdio.h>

#define CURSOR_FORMAT 1

bool extent_read(Extent *extent, Database *audit_log, Error *error) {
    SCOPED(Rows)
    row = database_query(audit_log, "SELECT pruned, note FROM head", NULL, error);
    *extent = (Extent){0};
    if (!rows_next(&row))
        return !row.failed;
    const char *note = rows_text(&row, 1);
    extent->pruned = rows_int(&row, 0);
    extent->last = strtoll(note + strcspn(note, "\n"), NULL, 10); /* the size, on its second line */
    snprintf(extent->origin, sizeof(extent->origin), "%.*s", (int)strcspn(note, "\n"), note);
    return true;
}

/* Tells a record from the one that took its place when an older copy of the log was put back. It
 * is 0 for one that is gone or cannot be read, and has few enough bits for a JSON number. */
static bool read_mark(WriteQueue *write_queue, int64_t seq, int64_t *mark, Error *error) {
    return database_number(write_queue->audit_log.database,
                           "SELECT mark & 0xffffffffffff FROM records WHERE seq = ?",
                           VALUES(SQL_INT(seq)), mark, error) ||
           !database_is_unavailable(write_queue->audit_log.database);
}

static bool keep_value(void *saved, const StoreEntry *entry, Error *error UNUSED) {
    buf_put(saved, entry->value);
    return true;
}

static int64_t member(const Json *saved, const char *key) {
    double number = json_double(json_get(saved, key), 0);
    return number > 0 && number < 1e18 ? (int64_t)number : 0;
}

bool cursor_load(Cursor *cursor, WriteQueue *write_queue, const char *name, Error *error) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    Extent extent;
    int64_t mark;
    if (!extent_read(&extent, write_queue->audit_log.database, error) ||
        !state_read(write_queue->state, (Owner){"", ""},
                    &(Message_state_read){.space = SPACE_CURSOR, .key = name}, keep_value, &text,
                    error))
        return false;
    const Json *saved = json_parse(&doc, buf_str(&text), IGNORE_ERROR);
    *cursor = (Cursor){{member(saved, "seq"), member(saved, "checkpoint")},
                       member(saved, "pruned"),
                       member(saved, "rejected")};
    if (!read_mark(write_queue, cursor->at.seq, &mark, error))
        return false;
    if (member(saved, "version") != CURSOR_FORMAT ||
        !json_string_is(json_get(saved, "origin"), extent.origin) ||
        (cursor->at.seq > extent.pruned && mark != member(saved, "mark")))
        *cursor = (Cursor){.at.seq = extent.pruned};
    return true;
}

bool cursor_save(const Cursor *cursor, WriteQueue *write_queue, const char *name, Error *error) {
    SCOPED(Buf) text = {0};
    Extent extent;
    int64_t mark;
    if (!extent_read(&extent, write_queue->audit_log.database, error) ||
        !read_mark(write_queue, cursor->at.seq, &mark, error))
        return false;
    buf_putc(&text, '{');
    json_add_number(&text, "version", CURSOR_FORMAT);
    json_add_text(&text, "origin", extent.origin);
    json_add_number(&text, "seq", (uint64_t)cursor->at.seq);
    json_add_number(&text, "mark", (uint64_t)mark);
    json_add_number(&text, "checkpoint", (uint64_t)cursor->at.checkpoint);
    json_add_number(&text, "pruned", (uint64_t)cursor->pruned);
    json_add_number(&text, "rejected", (uint64_t)cursor->rejected);
    buf_putc(&text, '}');
    const Message_state_write write = {
        .space = SPACE_CURSOR, .user = "", .workspace = "", .key = name, .value = buf_str(&text)};
    if (state_write(write_queue->state, &write, error) &&
        database_commit(write_queue->state, error))
        return true;
    database_rollback(write_queue->state);
    return false;
}
