/* The writing end of a segment. It is locked while it is open, which tells readers that it lives.
 */
#pragma once

#include "supervisor/journal/format.h"
#include "supervisor/journal/retention.h"

typedef struct Segment {
    Retention *retention;
    char *name;
    int folder, log;
    uint64_t log_end;
    Buf queued;      /* entries that are not written yet */
    uint64_t author; /* the caller's number for the last one queued */
    int shelves[SHELF_MOVED + 1];
    uint64_t shelf_ends[SHELF_MOVED + 1]; /* of SHELF_MOVED, the next file's number */
    uint64_t moved_bytes, moved_bytes_noted;
} Segment;

Segment *segment_new(Retention *retention, const char *workspace, const char *run, Error *error);
void segment_free(Segment *segment);

/* `version` may be NULL. */
void segment_queue(Segment *segment, EntryType type, unsigned detail, const Version *version,
                   const char *first, const char *second);
/* Writes all that is queued, or nothing. Unless it is `forced`, that must fit undo.bytes. */
bool segment_flush(Segment *segment, bool forced, Error *error);
/* Takes back all that was written from this `log_end` on. */
void segment_rewind(Segment *segment, uint64_t log_end);
/* Puts a Version's content on a shelf, from `bytes` or else from `fd`, and notes the place in it.
 * `cost` is the room that it takes. ERROR_TOO_LARGE, ERROR_NO_SPACE. */
bool segment_shelve(Segment *segment, Shelf shelf, const Buf *bytes, int fd, uint64_t cost,
                    Version *version, Error *error);
/* Gives a Version the place on SHELF_MOVED that segment_move_in() fills next. */
bool segment_reserve_move(Segment *segment, Version *version);
/* Renames the file to there, and counts `cost` whether or not it fits undo.bytes. */
bool segment_move_in(Segment *segment, int parent, const char *name, uint64_t cost);
