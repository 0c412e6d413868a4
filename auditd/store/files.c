#include "auditd/store/files.h"

#include "auditd/db/writes.h"
#include "protocol/base/log.h"
#include "protocol/ipc/places.h"

#include <errno.h>

/* A database comes before its side files, so that its loss is the one that is named. */
static const struct {
    const char *name;
    Book book;
    bool is_side_file;
    bool has_one_writer; /* a change that this process did not make is damage */
} watched[STORE_FILES] = {
    {STORE_LOG, BOOK_AUDIT_LOG, .has_one_writer = true},
    {STORE_LOG "-wal", BOOK_AUDIT_LOG, .is_side_file = true, .has_one_writer = true},
    {"state.db", BOOK_STATE},
    {"state.db-wal", BOOK_STATE, .is_side_file = true},
    {STORE_LOG "-shm", BOOK_AUDIT_LOG, .is_side_file = true},
    {"state.db-shm", BOOK_STATE, .is_side_file = true},
};

static uint64_t count_writes(WriteQueue *write_queue, size_t file) {
    Database *audit_log = write_queue->audit_log.database;
    if (!watched[file].has_one_writer)
        return 0;
    return writes_count((watched[file].is_side_file ? database_journal : database_file)(audit_log));
}

void files_note(StoreFiles *files, WriteQueue *write_queue) {
    *files = (StoreFiles){0};
    for (size_t i = 0; i < STORE_FILES; i++) {
        stat(watched[i].name, &files->seen[i]);
        files->writes[i] = count_writes(write_queue, i);
    }
}

/* Through the open descriptors, so a deleted journal is saved, and a moved database is left whole.
 */
static bool empty_journal(Database *database) {
    int64_t busy;
    return database_number(database, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, &busy,
                           IGNORE_ERROR) &&
           !busy;
}

static void salvage(WriteQueue *write_queue, size_t lost, Error *loss) {
    const bool saved[BOOKS] = {[BOOK_STATE] = empty_journal(write_queue->state),
                               [BOOK_AUDIT_LOG] = empty_journal(write_queue->audit_log.database)};
    const char *name = watched[lost].name;
    log_line("%s was deleted, moved or replaced", name);
    *loss = (Error){0};
    if (!watched[lost].is_side_file || !saved[watched[lost].book])
        error_set(loss, "%s was deleted, moved or replaced while Postern ran, with the %s in it",
                  name,
                  watched[lost].book == BOOK_AUDIT_LOG ? "records" : "attachments and saved state");
}

static bool is_unchanged(const struct stat *before, const struct stat *now) {
    return before->st_size == now->st_size && before->st_mtim.tv_sec == now->st_mtim.tv_sec &&
           before->st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

bool files_are_in_place(StoreFiles *files, WriteQueue *write_queue, Error *loss) {
    for (size_t i = 0; i < STORE_FILES; i++) {
        struct stat now = {0}, *seen = &files->seen[i];
        if (!seen->st_ino || (stat(watched[i].name, &now) < 0 && errno != ENOENT))
            continue;
        if (now.st_ino != seen->st_ino) {
            salvage(write_queue, i, loss);
            return false;
        }
        uint64_t writes = count_writes(write_queue, i);
        if (watched[i].has_one_writer && writes == files->writes[i] && !is_unchanged(seen, &now))
            return error_set(loss, "%s was overwritten or changed by another program",
                             watched[i].name);
        *seen = now;
        files->writes[i] = writes;
    }
    return true;
}
