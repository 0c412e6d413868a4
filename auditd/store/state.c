#include "auditd/store/state.h"

#include "auditd/store/origins.h"
#include "protocol/runtime/clock.h"

#define MOST_KEEP_MS (36500 * DAY_MS)

/* The large column comes last in each table, so that reading the others does not walk it. */
const Schema state_schema = {
    .file = "state.db",
    .version = 1,
    .settings = "PRAGMA auto_vacuum = incremental",
    .tables = "CREATE TABLE state (user TEXT NOT NULL, space INTEGER NOT NULL,"
              " workspace TEXT NOT NULL, key TEXT NOT NULL, expires INTEGER, value BLOB NOT NULL,"
              " UNIQUE (user, space, workspace, key));"
              "CREATE INDEX state_by_expiry ON state (expires) WHERE expires IS NOT NULL;"
              "CREATE TABLE attachments (id INTEGER PRIMARY KEY, user TEXT NOT NULL,"
              " workspace TEXT NOT NULL, run TEXT NOT NULL, call_id TEXT NOT NULL,"
              " name TEXT NOT NULL, media_type TEXT NOT NULL, expires INTEGER NOT NULL,"
              " bytes BLOB NOT NULL);"
              "CREATE INDEX attachments_by_call ON attachments (run, call_id);"
              "CREATE INDEX attachments_by_expiry ON attachments (expires);" ORIGINS_TABLE,
};

/* Sets of Role. */
static const struct {
    unsigned write, remove, read;
} rights[] = {
    [SPACE_RUN] = {.write = ROLE_BROKER},
    [SPACE_CATALOG] = {.write = ROLE_BROKER},
    [SPACE_PIN] = {.write = ROLE_BROKER | ROLE_CLI, .read = ROLE_CLI},
    [SPACE_HELD] = {.write = ROLE_BROKER | ROLE_CLI, .read = ROLE_CLI},
    [SPACE_INSTRUCTIONS] = {.write = ROLE_BROKER},
    [SPACE_ERA] = {.write = ROLE_BROKER},
    [SPACE_IDEMPOTENCY] = {.write = ROLE_BROKER},
    [SPACE_DOUBT] = {.write = ROLE_BROKER},
    [SPACE_GRANT] = {.write = ROLE_SUPERVISOR,
                     .remove = ROLE_CLI,
                     .read = ROLE_REVIEWER | ROLE_CLI},
    [SPACE_KEY] = {.write = ROLE_SUPERVISOR, .read = ROLE_SUPERVISOR | ROLE_CLI},
};

bool state_may_write(Role role, const Message_state_write *write) {
    return write->space < COUNT(rights) &&
           (role &
            (rights[write->space].write | (write->remove ? rights[write->space].remove : 0)));
}

bool state_may_read(Role role, uint64_t space) {
    return space < COUNT(rights) && (role & (ROLE_BROKER | rights[space].read));
}

bool state_write(Database *state, const Message_state_write *write, Error *error) {
    Value user = SQL_TEXT(write->user), space = SQL_INT(write->space);
    Value workspace = SQL_TEXT(write->workspace), key = SQL_TEXT(write->key);
    if (write->remove)
        return database_change(
            state, "DELETE FROM state WHERE user = ? AND space = ? AND workspace = ? AND key = ?",
            VALUES(user, space, workspace, key), error);
    Value expires =
        write->keep_ms ? SQL_INT(clock_wall_ms() + MIN(write->keep_ms, MOST_KEEP_MS)) : SQL_NULL;
    return database_change(state, "INSERT OR REPLACE INTO state VALUES (?, ?, ?, ?, ?, ?)",
                           VALUES(user, space, workspace, key, expires, SQL_BLOB(write->value)),
                           error);
}

#define SELECT_ENTRIES(condition)                                                                  \
    "SELECT workspace, key, value FROM state WHERE user = ?1 AND space = ?2 AND " condition        \
    " AND key BETWEEN ?4 AND ?5 AND (expires IS NULL OR expires > ?6) ORDER BY workspace, key"

bool state_read(Database *state, Owner owner, const Message_state_read *read, StateVisit *visit,
                void *context, Error *error) {
    /* No UTF-8 text has the byte 0xff, so this sorts after every key with the prefix. */
    AUTO_FREE char *last = xprintf("%s%s", read->key, read->prefix ? "\xff" : "");
    SCOPED(Rows)
    rows = database_query(
        state, owner.workspace ? SELECT_ENTRIES("workspace = ?3") : SELECT_ENTRIES("true"),
        VALUES(SQL_TEXT(owner.user), SQL_INT(read->space), SQL_TEXT(owner.workspace),
               SQL_TEXT(read->key), SQL_TEXT(last), SQL_INT(clock_wall_ms())),
        error);
    while (rows_next(&rows)) {
        StoreEntry entry = {rows_text(&rows, 0), rows_text(&rows, 1), rows_bytes(&rows, 2)};
        if (!visit(context, &entry, error))
            return false;
    }
    return !rows.failed;
}

bool state_attach(Database *state, Owner owner, const Message_attachment *attachment,
                  Error *error) {
    return database_change(
        state, "INSERT OR FAIL INTO attachments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        VALUES(SQL_TEXT(owner.user), SQL_TEXT(owner.workspace), SQL_TEXT(attachment->run),
               SQL_TEXT(attachment->call_id), SQL_TEXT(attachment->name),
               SQL_TEXT(attachment->media_type), SQL_INT(clock_wall_ms() + ATTACHMENT_KEEP_MS),
               SQL_BLOB(attachment->bytes)),
        error);
}

bool state_sweep(Database *state, Error *error) {
    const Value *now = VALUES(SQL_INT(clock_wall_ms()));
    if (database_change(state, "DELETE FROM state WHERE expires <= ?", now, error) &&
        database_change(state, "DELETE FROM attachments WHERE expires <= ?", now, error) &&
        database_change(state, "PRAGMA incremental_vacuum", NULL, error) &&
        database_commit(state, error))
        return true;
    database_rollback(state);
    return false;
}
