#include "auditd/store/files.h"

#include "auditd/db/writes.h"
#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/ipc/places.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

typedef enum FileKind {
    DATABASE,
    JOURNAL,
    JOURNAL_INDEX,
} FileKind;

/* A database comes before its side files, so that its loss is the one that is named. */
static const struct {
    const char *name;
    Book book;
    FileKind kind;
    bool has_one_writer; /* a change that this process did not make is damage */
} watched[STORE_FILES] = {
    {STORE_LOG, BOOK_AUDIT_LOG, DATABASE, .has_one_writer = true},
    {STORE_LOG "-wal", BOOK_AUDIT_LOG, JOURNAL, .has_one_writer = true},
    {"state.db", BOOK_STATE, DATABASE},
    {"state.db-wal", BOOK_STATE, JOURNAL},
    {STORE_LOG "-shm", BOOK_AUDIT_LOG, JOURNAL_INDEX},
    {"state.db-shm", BOOK_STATE, JOURNAL_INDEX},
};

/* A commit to state.db's journal counts for state.db too, without which it could not be read. */
static uint64_t count_writes(WriteQueue *write_queue, size_t file) {
    Database *audit_log = write_queue->audit_log.database;
    if (watched[file].kind == JOURNAL_INDEX)
        return 0;
    if (watched[file].book == BOOK_STATE)
        return writes_count(database_journal(write_queue->state));
    return writes_count(
        (watched[file].kind == JOURNAL ? database_journal : database_file)(audit_log));
}

/* Fills in what `now` lacks. False if nothing can be said of the file. */
static bool look(size_t file, SeenFile *now) {
    struct statx status;
    unsigned wanted = STATX_INO | STATX_SIZE | (now->has_time ? STATX_MTIME : 0);
    if (statx(AT_FDCWD, watched[file].name, 0, wanted, &status) < 0)
        return errno == ENOENT;
    now->inode = status.stx_ino;
    now->size = status.stx_size;
    now->time_ns = (uint64_t)status.stx_mtime.tv_sec * 1000000000 + status.stx_mtime.tv_nsec;
    return true;
}

/* False if another program has committed since the last call. */
static bool wrote_alone(StoreFiles *files, Database *audit_log) {
    int64_t before = files->foreign_commits, now;
    Error ignored;
    if (database_number(audit_log, "PRAGMA data_version", NULL, &now, &ignored))
        files->foreign_commits = now;
    return files->foreign_commits == before;
}

void files_note(StoreFiles *files, WriteQueue *write_queue) {
    *files = (StoreFiles){0};
    for (size_t i = 0; i < STORE_FILES; i++) {
        files->seen[i] = (SeenFile){.has_time = watched[i].has_one_writer,
                                    .writes = count_writes(write_queue, i)};
        look(i, &files->seen[i]);
    }
    wrote_alone(files, write_queue->audit_log.database);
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
    if (watched[lost].kind == DATABASE || !saved[watched[lost].book])
        error_set(loss, "%s was deleted, moved or replaced while Postern ran, with the %s in it",
                  name,
                  watched[lost].book == BOOK_AUDIT_LOG ? "records" : "attachments and saved state");
}

static bool was_changed(const SeenFile *before, const SeenFile *now) {
    return before->writes == now->writes &&
           (before->size != now->size ||
            (before->has_time && now->has_time && before->time_ns != now->time_ns));
}

static bool report_change(const char *name, Error *loss) {
    return error_set(loss, "%s was overwritten or changed by another program", name);
}

bool files_are_in_place(StoreFiles *files, WriteQueue *write_queue, Error *loss) {
    Database *audit_log = write_queue->audit_log.database;
    const uint64_t now_ms = clock_ms();
    const bool all = now_ms - files->all_seen_at_ms >= FILES_SETTLE_MS;
    files->settled = all;
    for (size_t i = 0; i < STORE_FILES; i++) {
        SeenFile *seen = &files->seen[i];
        SeenFile now = {.has_time = watched[i].has_one_writer,
                        .writes = count_writes(write_queue, i)};
        const bool written = now.writes != seen->writes;
        const bool is_log_journal = watched[i].has_one_writer && watched[i].kind == JOURNAL;
        if (is_log_journal) {
            files->journaled_at_ms = written ? now_ms : files->journaled_at_ms;
            now.has_time = now_ms - files->journaled_at_ms >= FILES_SETTLE_MS;
            files->settled &= now.has_time;
        }
        if (!seen->inode || !(all || written || now.has_time) || !look(i, &now))
            continue;
        if (now.inode != seen->inode) {
            salvage(write_queue, i, loss);
            return false;
        }
        if ((watched[i].has_one_writer && was_changed(seen, &now)) ||
            (is_log_journal && !writes_are_in_place(database_journal(audit_log))))
            return report_change(watched[i].name, loss);
        *seen = now;
    }
    if (!all)
        return true;
    files->all_seen_at_ms = now_ms;
    return wrote_alone(files, audit_log) || report_change(STORE_LOG, loss);
}
