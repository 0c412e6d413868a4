/*
 * Whether the files that SQLite has open are still the store's. It writes on happily into one that
 * was deleted, moved or overwritten, where no reader will find the records.
 */
#pragma once

#include "auditd/store/write_queue.h"

#define STORE_FILES 6
/*
 * In a run of commits, a check looks only at audit.db and at the files that were just written, on
 * which a confirmation rests. The others get their turn this often.
 *
 * And once a file's time has been read, Linux 6.13 and later stamp its next write anew, so that a
 * sync may have to write the inode too. So the journal's time is left unread for this long after a
 * commit, which is about as finely as older kernels stamp. Meanwhile its contents are sampled.
 */
#define FILES_SETTLE_MS 4

typedef struct SeenFile {
    uint64_t inode; /* 0 for one that was not there */
    uint64_t size, time_ns;
    bool has_time;
    uint64_t writes; /* that this process had made to it by then */
} SeenFile;

typedef struct StoreFiles {
    SeenFile seen[STORE_FILES];
    uint64_t journaled_at_ms, all_seen_at_ms;
    bool settled;            /* the last check looked at every file and every time */
    int64_t foreign_commits; /* changes whenever another program commits to the log */
} StoreFiles;

/* Call once the write queue is open. */
void files_note(StoreFiles *files, WriteQueue *write_queue);
/* Call before and after each write, and again while `settled` is false.
 * If not, the write queue must be neither used nor closed: the store is to be opened anew. What the
 * journals held is saved first, where that can be done. `loss` is "" if that was everything. */
bool files_are_in_place(StoreFiles *files, WriteQueue *write_queue, Error *loss);
