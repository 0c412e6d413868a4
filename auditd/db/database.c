#include "auditd/db/database.h"

#include "auditd/db/pages.h"
#include "auditd/db/writes.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#define BUSY_WAIT_MS 2000
#define INDEX_PAUSE_MS 2
#define KEPT_CACHE_BYTES (256 * KIB)
#define RELATIVE_VFS "relative"

typedef struct Prepared {
    const char *sql;
    sqlite3_stmt *statement;
} Prepared;

struct Database {
    const DatabaseSchema *schema;
    sqlite3 *handle;
    VEC(Prepared) prepared;
    int version;
    bool unavailable;
};

/* SQLite would make each name absolute, and refuse one of over 512 bytes. */
static int keep_relative(sqlite3_vfs *vfs UNUSED, const char *name, int size, char *out) {
    return snprintf(out, (size_t)size, "%s", name) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

static void sqlite_set_up(void) {
    static sqlite3_vfs relative;
    if (relative.zName)
        return;
    sqlite3_config(SQLITE_CONFIG_SINGLETHREAD);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    relative = *(sqlite3_vfs *)must(sqlite3_vfs_find(NULL));
    relative.zName = RELATIVE_VFS;
    relative.xFullPathname = keep_relative;
    writes_install(&relative);
    sqlite3_vfs_register(&relative, false);
}

sqlite3_vfs *database_vfs(void) {
    sqlite_set_up();
    return sqlite3_vfs_find(RELATIVE_VFS);
}

sqlite3_file *database_journal(Database *database) {
    sqlite3_file *journal = NULL;
    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_JOURNAL_POINTER, (void *)&journal);
    return journal && journal->pMethods ? journal : NULL;
}

/* For a commit that failed, only the journal's own file remembers why. */
static int find_errno(Database *database) {
    sqlite3_file *journal = database_journal(database);
    int cause = sqlite3_system_errno(database->handle);
    if (!cause && journal && sqlite3_errcode(database->handle) == SQLITE_IOERR)
        journal->pMethods->xFileControl(journal, SQLITE_FCNTL_LAST_ERRNO, &cause);
    return cause;
}

static bool database_error(Database *database, Error *error) {
    int code = sqlite3_errcode(database->handle), cause = find_errno(database);
    bool has_cause = cause && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN);
    database->unavailable = code == SQLITE_BUSY || code == SQLITE_LOCKED ||
                            code == SQLITE_PROTOCOL || code == SQLITE_CANTOPEN ||
                            code == SQLITE_READONLY;
    errno = cause;
    (has_cause ? error_errno : error_set)(error, "%s: %s", database->schema->file,
                                          sqlite3_errmsg(database->handle));
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        error->code = database->schema->damaged;
    else if (code == SQLITE_FULL)
        error->code = ERROR_NO_SPACE;
    else if (code == SQLITE_BUSY)
        error->code = ERROR_LOCKED;
    return false;
}

/*
 * Whether to try again. A reader that may not write the WAL's index fails at once, and not as busy,
 * while a writer is building or changing that index. This can only happen as a read begins.
 */
static bool await_index(Database *database, int *waited_ms) {
    int code = sqlite3_extended_errcode(database->handle);
    if ((code != SQLITE_READONLY_RECOVERY && code != SQLITE_READONLY_CANTINIT) ||
        *waited_ms >= BUSY_WAIT_MS)
        return false;
    *waited_ms += sqlite3_sleep(INDEX_PAUSE_MS);
    return true;
}

bool database_is_unavailable(const Database *database) {
    return database->unavailable;
}

int database_version(const Database *database) {
    return database->version;
}

sqlite3_file *database_file(Database *database) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    return must(file);
}

bool database_script(Database *database, const char *sql, Error *error) {
    return sqlite3_exec(database->handle, sql, NULL, NULL, NULL) == SQLITE_OK ||
           database_error(database, error);
}

/* The version is 0 for a file with no tables yet. */
static Database *database_new(const DatabaseSchema *schema, int flags, int64_t *version,
                              Error *error) {
    AUTO(Database) *database = NEW(Database);
    database->schema = schema;
    sqlite_set_up();
    if (sqlite3_open_v2(schema->file, &database->handle, flags, RELATIVE_VFS) != SQLITE_OK) {
        database_error(database, error);
        return NULL;
    }
    sqlite3_busy_timeout(database->handle, BUSY_WAIT_MS);
    /* The side files stay, so that a disk that has filled since still has room for them. */
    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    /* Only so does SQLite read what is left of a file that was cut short. It grants no write. */
    if (flags & SQLITE_OPEN_READONLY)
        sqlite3_db_config(database->handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL);
    if (!database_script(database,
                         "PRAGMA temp_store = memory; PRAGMA trusted_schema = off;"
                         "PRAGMA cell_size_check = on",
                         error) ||
        !database_number(database, "PRAGMA user_version", NULL, version, error))
        return NULL;
    if (*version >= 0 && *version <= schema->version) {
        database->version = (int)*version;
        return steal(&database);
    }
    error_set_code(error, ERROR_VERSION,
                   "%s has format %lld, and this version of Postern knows only up to format %d%s",
                   schema->file, (long long)*version, schema->version,
                   *version > schema->version ? "; use a newer one" : "");
    return NULL;
}

bool database_migrate(Database *database, Error *error) {
    const DatabaseSchema *schema = database->schema;
    SCOPED(Buf) script = {0};
    if (database->version == schema->version)
        return true;
    buf_printf(&script, "BEGIN IMMEDIATE; %s;", database->version ? "" : schema->tables);
    for (int from = database->version; from > 0 && from < schema->version; from++)
        buf_printf(&script, "%s;", schema->migrations[from - 1]);
    buf_printf(&script, "PRAGMA user_version = %d; COMMIT", schema->version);
    if (!database_script(database, buf_text(&script), error)) {
        database_rollback(database);
        return false;
    }
    database->version = schema->version;
    return true;
}

Database *database_open(const DatabaseSchema *schema, Error *error) {
    /* The checkpoint syncs what a killed writer committed and did not live to sync. */
    static const char settings[] = "PRAGMA journal_mode = wal; PRAGMA synchronous = full;"
                                   "PRAGMA journal_size_limit = 8388608;"
                                   "PRAGMA secure_delete = fast; PRAGMA wal_checkpoint";
    int64_t version;
    AUTO(Database) *database =
        database_new(schema, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, &version, error);
    if (!database || (version == 0 && !database_script(database, schema->settings, error)) ||
        !database_script(database, settings, error) ||
        (!database_migrate(database, error) && version == 0))
        return NULL;
    /* The triggers are for other programs' mistakes, and would double the cost of an insert. */
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    return steal(&database);
}

Database *database_open_scratch(const DatabaseSchema *schema, Error *error) {
    int64_t version;
    AUTO(Database) *database = database_new(schema, SQLITE_OPEN_READWRITE, &version, error);
    if (!database ||
        !database_script(database,
                         "PRAGMA journal_mode = off; PRAGMA synchronous = off;"
                         "PRAGMA cache_size = -32768",
                         error) ||
        !database_migrate(database, error))
        return NULL;
    return steal(&database);
}

bool database_is_absent(const DatabaseSchema *schema) {
    sqlite3_vfs *vfs = database_vfs();
    int (*look)(const char *, struct stat *) = (void *)vfs->xGetSystemCall(vfs, "stat");
    struct stat status;
    return look(schema->file, &status) < 0 ? errno == ENOENT : status.st_size == 0;
}

bool database_open_to_read(const DatabaseSchema *schema, Database **database, Error *error) {
    int64_t version;
    *database = NULL;
    if (database_is_absent(schema))
        return true;
    *database = database_new(schema, SQLITE_OPEN_READONLY, &version, error);
    if (!*database)
        return false;
    if (version == 0)
        database_free(steal(database));
    else
        pages_check_on_read(database_file(*database));
    return true;
}

void database_free(Database *database) {
    if (!database)
        return;
    VEC_EACH (prepared, &database->prepared)
        sqlite3_finalize(prepared->statement);
    vec_clear(&database->prepared);
    sqlite3_close(database->handle);
    free(database);
}

static sqlite3_stmt *prepare(Database *database, const char *sql) {
    sqlite3_stmt *statement = NULL;
    VEC_EACH (prepared, &database->prepared)
        if (prepared->sql == sql && !sqlite3_stmt_busy(prepared->statement))
            return prepared->statement;
    for (int waited_ms = 0;
         sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL) != SQLITE_OK &&
         await_index(database, &waited_ms);)
        continue;
    if (statement)
        vec_push(&database->prepared, (Prepared){sql, statement});
    return statement;
}

static int bind(sqlite3_stmt *statement, int place, const Value *value) {
    const char *bytes = value->bytes.data ? value->bytes.data : "";
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, place, value->number);
    case SQLITE_TEXT:
        return sqlite3_bind_text64(statement, place, bytes, value->bytes.len, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, place, bytes, value->bytes.len, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, place);
    }
}

Rows database_query(Database *database, const char *sql, const Value *values, Error *error) {
    database->unavailable = false;
    Rows rows = {.database = database, .statement = prepare(database, sql), .error = error};
    rows.failed = !rows.statement;
    for (int i = 0; !rows.failed && values && values[i].type; i++)
        rows.failed = bind(rows.statement, i + 1, &values[i]) != SQLITE_OK;
    if (rows.failed)
        database_error(database, error);
    return rows;
}

bool rows_next(Rows *rows) {
    if (rows->failed)
        return false;
    int result, waited_ms = 0;
    while ((result = sqlite3_step(rows->statement)) == SQLITE_READONLY &&
           await_index(rows->database, &waited_ms))
        sqlite3_reset(rows->statement);
    rows->failed = result != SQLITE_ROW && result != SQLITE_DONE;
    return rows->failed ? database_error(rows->database, rows->error) : result == SQLITE_ROW;
}

void rows_close(Rows *rows) {
    sqlite3_reset(rows->statement);
}

int64_t rows_int(const Rows *rows, int column) {
    return sqlite3_column_int64(rows->statement, column);
}

const char *rows_text(const Rows *rows, int column) {
    const unsigned char *text = sqlite3_column_text(rows->statement, column);
    return text ? (const char *)text : "";
}

Str rows_bytes(const Rows *rows, int column) {
    const char *bytes = sqlite3_column_blob(rows->statement, column);
    return (Str){bytes ? bytes : "", (size_t)sqlite3_column_bytes(rows->statement, column)};
}

Value rows_value(const Rows *rows, int column) {
    int type = sqlite3_column_type(rows->statement, column);
    if (type == SQLITE_INTEGER)
        return SQL_INT(rows_int(rows, column));
    return type == SQLITE_NULL ? SQL_NULL : SQL_STR(rows_bytes(rows, column));
}

bool database_number(Database *database, const char *sql, const Value *values, int64_t *number,
                     Error *error) {
    SCOPED(Rows) rows = database_query(database, sql, values, error);
    *number = rows_next(&rows) ? rows_int(&rows, 0) : 0;
    return !rows.failed;
}

static bool run(Database *database, const char *sql, const Value *values, Error *error) {
    SCOPED(Rows) rows = database_query(database, sql, values, error);
    while (rows_next(&rows))
        continue;
    return !rows.failed;
}

static bool in_transaction(const Database *database) {
    return !sqlite3_get_autocommit(database->handle);
}

bool database_change(Database *database, const char *sql, const Value *values, Error *error) {
    return (in_transaction(database) || run(database, "BEGIN IMMEDIATE", NULL, error)) &&
           run(database, sql, values, error);
}

bool database_commit(Database *database, Error *error) {
    return !in_transaction(database) || run(database, "COMMIT", NULL, error);
}

/* SQLite cuts the journal at the first write after a checkpoint, so this makes one. */
bool database_shrink_journal(Database *database, Error *error) {
    AUTO_FREE char *sql =
        xprintf("PRAGMA wal_checkpoint; PRAGMA user_version = %d", database->schema->version);
    return database_script(database, sql, error);
}

void database_shrink_cache(Database *database) {
    int used = 0;
    sqlite3_db_status(database->handle, SQLITE_DBSTATUS_CACHE_USED, &used, &(int){0}, false);
    if ((size_t)used > KEPT_CACHE_BYTES)
        sqlite3_db_release_memory(database->handle);
}

void database_rollback(Database *database) {
    if (in_transaction(database))
        run(database, "ROLLBACK", NULL, IGNORE_ERROR);
}
