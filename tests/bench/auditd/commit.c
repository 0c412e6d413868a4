/* auditd-commit FILE COUNT prints the microseconds of that many durable one-row SQLite commits. */
#include "protocol/base/clock.h"
#include "protocol/base/log.h"

#include <sqlite3.h>
#include <stdio.h>

#define INSERT "INSERT INTO rows VALUES (zeroblob(600))"
/* Until its first checkpoint a write-ahead log grows, which makes each commit slower. */
#define WARM_UP 1100

static void run(sqlite3 *database, const char *sql) {
    if (sqlite3_exec(database, sql, NULL, NULL, NULL) != SQLITE_OK)
        log_fatal("%s", sqlite3_errmsg(database));
}

int main(int argc, char **argv) {
    sqlite3 *database;
    if (argc != 3 || sqlite3_open(argv[1], &database) != SQLITE_OK)
        log_fatal("usage: auditd-commit FILE COUNT");
    run(database, "PRAGMA journal_mode = wal; PRAGMA synchronous = full;"
                  "CREATE TABLE IF NOT EXISTS rows (line)");
    for (int i = 0; i < WARM_UP; i++)
        run(database, INSERT);
    for (unsigned long left = strtoul(argv[2], NULL, 10); left > 0; left--) {
        uint64_t start = clock_us();
        run(database, INSERT);
        printf("%llu\n", (unsigned long long)(clock_us() - start));
    }
    return sqlite3_close(database);
}
