/* The reader's inner parts, which net.c and undo share. */
#pragma once

#include "supervisor/journal/format.h"
#include "supervisor/journal/reader.h"

/* The coarsest that a file system keeps. */
#define FILE_TIME_STEP_MS 2000

/* Its texts point into the log's bytes. */
typedef struct LogEntry {
    EntryType type;
    Doubt doubt; /* after */
    bool alters; /* before: the content may change */
    bool aside;  /* for a replay: it is another call's */
    bool last;   /* in its log */
    uint64_t order, time_ms;
    Version version;
    const char *path, *second;
    JournalAuthor author;
} LogEntry;

typedef struct LogCursor {
    Str rest;
    JournalAuthor author;
    uint32_t segment;
} LogCursor;

/* ERROR_VERSION. A log whose head was never written has no entries. */
bool log_begin(Str bytes, uint32_t segment, LogCursor *cursor, Error *error);
/* False at the end, and from the first entry that is torn or damaged. Paths are absolute, with no
 * empty, "." or ".." part. */
bool log_next(LogCursor *cursor, LogEntry *entry);

typedef struct StoredSegment {
    char *name;
    Buf bytes; /* of its log, once that is needed */
    bool loaded;
    bool live;         /* its writer was running when the log was read */
    uint64_t alive_ms; /* else the last sign of it */
} StoredSegment;

struct Journal {
    int folder;                  /* the workspace's, or -1 */
    VEC(StoredSegment) segments; /* oldest first */
    struct {
        int fd;
        uint32_t segment;
        ShelfFloor floor;
        uint64_t size;
        uint64_t number;        /* of a moved file */
    } shelves[SHELF_MOVED + 1]; /* the last one used, of each kind */
    Strings texts;
};

LogCursor journal_log(Journal *journal, uint32_t segment);
/* Whether this segment can have entries of the run. */
bool journal_segment_serves(const StoredSegment *segment, const Digest *run);
/* The file that has a Version's content, from content_start() on, or -1 if that was not kept. The
 * journal closes it. */
int journal_shelf(Journal *journal, const Version *version);
/* Moves a file that an undo took away out of the journal, to a name that is free. False, with
 * nothing done, if the Version's content is not such a file or cannot be moved. */
bool journal_give_back(Journal *journal, const Version *version, int parent, const char *name);
