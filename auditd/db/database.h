/* One SQLite file in the current folder, with its version and its prepared statements. */
#pragma once

#include "protocol/base/text.h"

#include <sqlite3.h>

typedef struct DatabaseSchema {
    const char *file;
    int version;
    const char *settings; /* for a writer, before anything else */
    const char *tables;
    /* For a writer: what brings a file of version 1 to 2, then of 2 to 3, and so on. A reader takes
     * an older file as it is. */
    List migrations;
    ErrorCode damaged; /* the code of a failure that shows the file to be corrupt */
} DatabaseSchema;

typedef struct Database Database;

/* How SQLite reaches files, for a process that must replace its system calls. */
sqlite3_vfs *database_vfs(void);
/* Makes the file if it is missing. Refuses a newer one. It tries to migrate an older one, which a
 * bad page or a full disk can prevent: the writer then goes on with it as it is.
 */
Database *database_open(const DatabaseSchema *schema, Error *error);
/* Brings the file to the schema's version, in one transaction. */
bool database_migrate(Database *database, Error *error);
/* Gives an empty file its tables. It has no journal, so after a failure it is of no use. */
Database *database_open_scratch(const DatabaseSchema *schema, Error *error);
/* Missing or empty. To open an empty file, even to read, would delete the WAL beside it. */
bool database_is_absent(const DatabaseSchema *schema);
/* Succeeds with a NULL *database if nothing was ever stored. */
bool database_open_to_read(const DatabaseSchema *schema, Database **database, Error *error);
void database_free(Database *database);
DEFINE_AUTO(Database, database_free)

/* Whether the last failure was of the moment or of rights, and so says nothing about the file. */
bool database_is_unavailable(const Database *database);
/* What the file had when it was opened, or last migrated. */
int database_version(const Database *database);
/* The open file itself. */
sqlite3_file *database_file(Database *database);
/* Its write-ahead log, or NULL. */
sqlite3_file *database_journal(Database *database);

/* A parameter. Its bytes are borrowed for as long as the statement runs. */
typedef struct Value {
    int type; /* SQLITE_INTEGER, SQLITE_TEXT, SQLITE_BLOB or SQLITE_NULL */
    int64_t number;
    Str bytes;
} Value;
#define SQL_INT(value) ((Value){.type = SQLITE_INTEGER, .number = (int64_t)(value)})
#define SQL_STR(value) ((Value){.type = SQLITE_TEXT, .bytes = (value)})
#define SQL_TEXT(value) SQL_STR(str(value))
#define SQL_BLOB(value) ((Value){.type = SQLITE_BLOB, .bytes = (value)})
#define SQL_NULL ((Value){.type = SQLITE_NULL})
/* Parameters end with a zeroed Value. */
#define VALUES(...) ((const Value[]){__VA_ARGS__, {0}})

typedef struct Rows {
    Database *database;
    sqlite3_stmt *statement;
    bool failed;
    Error *error; /* filled in when `failed` is set */
} Rows;

/* Statements are prepared once, and found again by the address of `sql`: it must last as long as
 * the database. One that is in the midst of its rows is prepared again. `values` may be NULL. */
Rows database_query(Database *database, const char *sql, const Value *values, Error *error);
/* False at the end, and on failure. */
bool rows_next(Rows *rows);
void rows_close(Rows *rows);
DEFINE_SCOPED(Rows, rows_close)
/* These last until the next row. A NULL is 0 or empty. */
int64_t rows_int(const Rows *rows, int column);
const char *rows_text(const Rows *rows, int column);
Str rows_bytes(const Rows *rows, int column);
/* A number, a null, or else bytes. */
Value rows_value(const Rows *rows, int column);

/* The first column of the first row, or 0 if there is none. */
bool database_number(Database *database, const char *sql, const Value *values, int64_t *number,
                     Error *error);
/* Runs statements that are not kept prepared, such as settings. */
bool database_script(Database *database, const char *sql, Error *error);
/* Runs a statement in the open transaction, and opens one if there is none. */
bool database_change(Database *database, const char *sql, const Value *values, Error *error);
/* Returns once the open transaction, if any, is on disk. */
bool database_commit(Database *database, Error *error);
/* Brings the journal back to its size limit after a large transaction, unless someone reads. */
bool database_shrink_journal(Database *database, Error *error);
/* Empties the cache of pages if it has grown past what single calls need. */
void database_shrink_cache(Database *database);
void database_rollback(Database *database);
