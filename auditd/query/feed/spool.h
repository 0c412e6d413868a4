/*
 * Scratch space, and sorting in it. A feed may be in any order and larger than memory, so what is
 * known of each message is set down as an Entry, and read back sorted.
 */
#pragma once

#include "auditd/proof/tree.h"

/* Bytes that are written once. The first few MiB stay in memory. */
typedef struct Spool Spool;
typedef struct Spooled {
    uint64_t at, len;
} Spooled;

/* Call before confinement. */
Spool *spool_new(void);
void spool_free(Spool *spool);
bool spool_put(Spool *spool, Str bytes, Spooled *where, Error *error);
/* Replaces what `bytes` holds. */
bool spool_get(Spool *spool, Spooled where, Buf *bytes, Error *error);

/* In the order in which those of one seq are sorted. */
typedef enum EntryType {
    ENTRY_TAKEN,      /* `leaf`, of a record that some log has */
    ENTRY_PART,       /* `part` */
    ENTRY_HASHED,     /* `leaf`, of a record */
    ENTRY_WHOLE,      /* `text`, of a record */
    ENTRY_EDGE,       /* `text`, the edge of the tree of `seq` leaves */
    ENTRY_CHECKPOINT, /* `text`: its key as one line, which may be empty, and its note */
} EntryType;

/* Sorted by `group` and `seq`. Within those the copies of one record are together, and all records
 * come before the edges and checkpoints. */
typedef struct Entry {
    int64_t group, seq;
    int64_t line, time;
    uint32_t tag; /* a hash of the record's `event_id` */
    uint32_t type;
    union {
        Hash leaf;
        Spooled text;
        struct {
            Spooled text;
            uint64_t offset, of;
        } part;
    };
} Entry;

typedef struct Sorter Sorter;

Sorter *sorter_new(Spool *spool);
void sorter_free(Sorter *sorter);
DEFINE_AUTO(Sorter, sorter_free)
/* Not after the first sorter_next(). */
bool sorter_add(Sorter *sorter, const Entry *entry, Error *error);
/* *entry is NULL at the end, and lasts until the next call. */
bool sorter_next(Sorter *sorter, const Entry **entry, Error *error);
