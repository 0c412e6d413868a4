/*
 * Whether the files that SQLite has open are still the store's. It writes on happily into one that
 * was deleted, moved or overwritten, where no reader will find the records.
 */
#pragma once

#include "auditd/store/write_queue.h"

#include <sys/stat.h>

#define STORE_FILES 6

typedef struct StoreFiles {
    struct stat seen[STORE_FILES]; /* zeroed for one that was not there */
    uint64_t writes[STORE_FILES];  /* that this process had made to each by then */
} StoreFiles;

/* Call once the write queue is open. */
void files_note(StoreFiles *files, WriteQueue *write_queue);
/* Call before and after each write: another program's change shows only if this one made none.
 * If not, the write queue must be neither used nor closed: the store is to be opened anew. What the
 * journals held is saved first, where that can be done. `loss` is "" if that was everything. */
bool files_are_in_place(StoreFiles *files, WriteQueue *write_queue, Error *loss);
