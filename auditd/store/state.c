#include "auditd/store/state.h"

#include "auditd/store/health.h"
#include "auditd/store/origins.h"
#include "auditd/store/timeline.h"

/* Above every life that is asked for. It bounds what was saved while the clock was far ahead. */
#define MAX_KEEP_MS (35 * DAY_MS)

/* A lookup can miss a row through damage that SQLite does not notice on the way. */
static bool check_values(Database *state, Error *error) {
    SCOPED(Rows) row = database_query(state, "PRAGMA integrity_check(state)", NULL, error);
    return rows_next(&row) && (streq(rows_text(&row, 0), "ok") ||
                               error_set_code(error, ERROR_STATE_DAMAGED, "%s: %s",
                                              state_schema.file, sqlite3_errstr(SQLITE_CORRUPT)));
}

/* It is checked before it is opened to write, so that a bad file stays as it was. */
Database *state_open(Database *audit_log, Error *error) {
    AUTO(Database) *state = NULL;
    if (!state_open_to_read(audit_log, &state, error) || (state && !check_values(state, error)))
        return NULL;
    database_free(state);
    state = database_open(&state_schema, error);
    return state && timeline_load(state, audit_log, error) ? steal(&state) : NULL;
}

void state_close(Database *state, Database *audit_log) {
    if (state)
        timeline_commit(state, audit_log, 0, IGNORE_ERROR);
    database_free(state);
}

/* It stands until auditd ends, since the next read that works says nothing about the bad page. */
static bool report_failure(const Error *error) {
    if (error->code == ERROR_STATE_DAMAGED)
        health_report(CHECK_STATE, HEALTH_DAMAGED, error->text, STATE_REMEDY);
    return false;
}

static Value expiry_after(uint64_t keep_ms) {
    return SQL_INT(age_clock_latest(timeline_clock()) + (int64_t)MIN(keep_ms, MAX_KEEP_MS));
}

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
                     .read = ROLE_SUPERVISOR | ROLE_REVIEWER | ROLE_CLI},
    [SPACE_KEY] = {.write = ROLE_SUPERVISOR, .read = ROLE_SUPERVISOR | ROLE_CLI},
    [SPACE_WROTE] = {.write = ROLE_BROKER},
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
    Value expires = write->keep_ms ? expiry_after(write->keep_ms) : SQL_NULL;
    return database_change(state, "INSERT OR REPLACE INTO state VALUES (?, ?, ?, ?, ?, ?)",
                           VALUES(user, space, workspace, key, expires, SQL_BLOB(write->value)),
                           error) &&
           timeline_save_if_due(state, error);
}

#define SELECT_ENTRIES(condition)                                                                  \
    "SELECT workspace, key, value FROM state WHERE user = ?1 AND space = ?2 AND " condition        \
    " AND key BETWEEN ?4 AND ?5 AND (expires IS NULL OR expires > ?6) ORDER BY workspace, key"

bool state_read(Database *state, Owner owner, const Message_state_read *read, StateVisit *visit,
                void *context, Error *error) {
    /* No UTF-8 text has the byte 0xff, so this sorts after every key with the prefix. */
    AUTO_FREE char *last = xprintf("%s%s", read->key, read->prefix ? "\xff" : "");
    /* While the time is in doubt, a grant that may have expired is kept but allows nothing. */
    const AgeClock *clock = timeline_clock();
    int64_t now = read->space == SPACE_GRANT ? age_clock_latest(clock) : clock->now;
    SCOPED(Rows)
    rows = database_query(
        state, owner.workspace ? SELECT_ENTRIES("workspace = ?3") : SELECT_ENTRIES("true"),
        VALUES(SQL_TEXT(owner.user), SQL_INT(read->space), SQL_TEXT(owner.workspace),
               SQL_TEXT(read->key), SQL_TEXT(last), SQL_INT(now)),
        error);
    while (rows_next(&rows)) {
        StoreEntry entry = {rows_text(&rows, 0), rows_text(&rows, 1), rows_bytes(&rows, 2)};
        if (!visit(context, &entry, error))
            return false;
    }
    return !rows.failed || report_failure(error);
}

bool state_attach(Database *state, Owner owner, const Message_attachment *attachment,
                  Error *error) {
    return database_change(state,
                           "INSERT OR FAIL INTO attachments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                           VALUES(SQL_TEXT(owner.user), SQL_TEXT(owner.workspace),
                                  SQL_TEXT(attachment->run), SQL_TEXT(attachment->call_id),
                                  SQL_TEXT(attachment->name), SQL_TEXT(attachment->media_type),
                                  expiry_after(ATTACHMENT_KEEP_MS), SQL_BLOB(attachment->bytes)),
                           error);
}

bool state_sweep(Database *state, Error *error) {
    const Value *now = VALUES(SQL_INT(timeline_clock()->now));
    if (database_change(state, "DELETE FROM state WHERE expires <= ?", now, error) &&
        database_change(state, "UPDATE state SET expires = ?1 WHERE expires > ?1",
                        VALUES(expiry_after(MAX_KEEP_MS)), error) &&
        database_change(state, "DELETE FROM attachments WHERE id <= " LAST_ATTACHMENT_EXPIRED_BY,
                        now, error) &&
        database_change(state, "PRAGMA incremental_vacuum", NULL, error) &&
        database_commit(state, error))
        return true;
    database_rollback(state);
    return report_failure(error);
}
