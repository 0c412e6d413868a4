/* How far a collector has got, as state.db remembers it. */
#pragma once

#include "auditd/store/write_queue.h"

/* The last record, and the size of the last checkpoint. */
typedef struct Position {
    int64_t seq, checkpoint;
} Position;

typedef struct Cursor {
    Position at;
    int64_t pruned;   /* records that retention took before they were delivered */
    int64_t rejected; /* messages that the collector refused for good */
} Cursor;

/* What the log holds now. */
typedef struct Extent {
    int64_t pruned, last;
    char origin[128]; /* "" while nothing was ever recorded */
} Extent;

bool extent_read(Extent *extent, Database *audit_log, Error *error);
/* A collector that is new, or whose cursor belongs to another log, starts at the oldest record. */
bool cursor_load(Cursor *cursor, WriteQueue *write_queue, const char *name, Error *error);
/* Returns once it is on disk. */
bool cursor_save(const Cursor *cursor, WriteQueue *write_queue, const char *name, Error *error);
