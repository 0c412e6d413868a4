#include "auditd/db/schema.h"

#include "protocol/ipc/places.h"

/* See search/index.h. */
#define INDEX_TABLES                                                                               \
    "CREATE TABLE block_spans (block INTEGER PRIMARY KEY, earliest INTEGER, latest INTEGER,"       \
    " slowest INTEGER);"                                                                           \
    "CREATE TABLE block_terms (era INTEGER, term INTEGER, block INTEGER,"                          \
    " PRIMARY KEY (era, term, block)) WITHOUT ROWID;"                                              \
    "CREATE TABLE block_durations (block INTEGER PRIMARY KEY, mark INTEGER, durations BLOB);"

/* Format 2 differs only in its index, which auditd then builds a step at a time. */
static const char *const audit_log_migrations[] = {INDEX_TABLES, NULL};

const List audit_log_leftovers =
    LIST("DROP INDEX IF EXISTS records_by_duration", "DROP INDEX IF EXISTS records_by_call",
         "DROP INDEX IF EXISTS records_by_run", "DROP TABLE IF EXISTS terms",
         "DROP TABLE IF EXISTS blocks");

/* See proof/head.h. */
#define HEAD_TABLES                                                                                \
    "CREATE TABLE head (key TEXT NOT NULL, note TEXT NOT NULL, edge BLOB NOT NULL,"                \
    " pruned INTEGER NOT NULL, pruned_edge BLOB NOT NULL, pruned_until INTEGER NOT NULL,"          \
    " pruned_note TEXT NOT NULL);"                                                                 \
    "CREATE TABLE checkpoints (size INTEGER PRIMARY KEY, time INTEGER NOT NULL,"                   \
    " note TEXT NOT NULL);"

/* See store/origins.h. */
#define ORIGINS_TABLE "CREATE TABLE origins (origin INTEGER PRIMARY KEY, serial INTEGER NOT NULL)"

/* The third trigger is for INSERT OR REPLACE, which deletes without firing the second. */
#define APPEND_ONLY(table)                                                                         \
    "CREATE TRIGGER " table "_no_update BEFORE UPDATE ON " table REFUSE "CREATE TRIGGER " table    \
    "_no_delete BEFORE DELETE ON " table " WHEN old.seq > (SELECT pruned FROM head)" REFUSE        \
    "CREATE TRIGGER " table "_in_order BEFORE INSERT ON " table                                    \
    " WHEN new.seq <= (SELECT max(seq) FROM " table ")" REFUSE
#define REFUSE " BEGIN SELECT RAISE(ROLLBACK, 'the audit log is append-only'); END;"

/* `line` is the record, byte for byte as it is exported. The other columns only help to find it. */
/* clang-format off */
const DatabaseSchema audit_log_schema = {
    .file = STORE_LOG,
    .version = 2,
    .migrations = audit_log_migrations,
    .damaged = ERROR_DAMAGED,
    /* So that a file whose oldest records were removed can be made smaller. */
    .settings = "PRAGMA auto_vacuum = incremental",
    .tables =
        "CREATE TABLE records (seq INTEGER PRIMARY KEY, time INTEGER NOT NULL, event TEXT NOT NULL,"
        " user TEXT NOT NULL, workspace TEXT NOT NULL, run TEXT, call_id TEXT, server TEXT,"
        " tool TEXT, status TEXT, effect TEXT, approver TEXT, duration_us INTEGER,"
        " mark INTEGER NOT NULL, line TEXT NOT NULL);"
        INDEX_TABLES
        "CREATE TABLE receipts (seq INTEGER PRIMARY KEY, receipt BLOB NOT NULL);"
        "CREATE TABLE open_calls (origin INTEGER, call_id TEXT, seq INTEGER NOT NULL,"
        " pruned_line TEXT, PRIMARY KEY (origin, call_id)) WITHOUT ROWID;"
        HEAD_TABLES APPEND_ONLY("records") APPEND_ONLY("receipts") ORIGINS_TABLE,
};
/* clang-format on */

/* The large column comes last in each table, so that reading the others does not walk it. */
const DatabaseSchema state_schema = {
    .file = "state.db",
    .version = 1,
    .damaged = ERROR_STATE_DAMAGED,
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

bool state_open_to_read(Database *audit_log, Database **state, Error *error) {
    int64_t has_records = 0;
    if (!database_open_to_read(&state_schema, state, error))
        return false;
    /* A log that cannot say is taken to have some. */
    bool is_new = !audit_log || (database_number(audit_log, "SELECT 1 FROM head", NULL,
                                                 &has_records, IGNORE_ERROR) &&
                                 !has_records);
    return *state || is_new ||
           error_set_code(error, ERROR_STATE_LOST,
                          "state.db is missing or empty, though the log has records");
}
