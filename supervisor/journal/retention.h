/* Keeps one user's journals within undo.bytes and undo.days. Any number of writers share them. */
#pragma once

#include "supervisor/journal/journal.h"

#include <dirent.h>
#include <stdatomic.h>

/* A file that every writer maps. A sweep corrects whatever a crash has left in it. */
typedef struct Tally {
    _Atomic uint64_t bytes, order, swept_ms;
} Tally;

typedef struct Retention {
    int folder; /* the user's */
    uint64_t max_bytes, keep_ms;
    Tally *tally;
    uint64_t failed_ms; /* the last time that it was full */
} Retention;

/* Maps the tally, unless it is, and sweeps if that is due. */
bool retention_open(Retention *retention, Error *error);
void retention_close(Retention *retention);
/* Counts `bytes` if there is room for them, evicting what it must. Room for SHELF_LATER is only
 * taken from such shelves. Other room never costs `run`, a segment's name, its first versions. */
bool retention_take(Retention *retention, uint64_t bytes, Shelf shelf, const char *run);

DEFINE_AUTO(DIR, closedir)
/* The listing of a folder, or NULL. It follows no link. */
DIR *listing_open(int parent, const char *name);
/* Without "." and "..". NULL at the end, and for no listing. */
const struct dirent *listing_next(DIR *listing);
