/* A segment's files, as docs/reference/journal.md describes them. */
#pragma once

#include "supervisor/journal/journal.h"

#define LOG_FILE "log"
#define LOG_MAGIC "PSTNJRNL"
#define LOG_VERSION 1
/* A segment's name starts with this many digits of a digest of its run. */
#define RUN_DIGITS 16
/* An entry's `order` is at least its time, shifted by this. */
#define ORDER_SHIFT 20
/* In a workspace's folder while an undo is under way. It holds that undo's id. */
#define UNDOING_FILE "undoing"

typedef struct LogHead {
    char magic[8];
    uint64_t version;
} LogHead;

typedef enum EntryType {
    ENTRY_AUTHOR = 1, /* of the entries that follow: a run and a call */
    ENTRY_BEFORE,
    ENTRY_AFTER,
    ENTRY_RENAME, /* two paths */
    ENTRY_EXCHANGE,
} EntryType;

/* A Version follows if `has_version`, and then two texts, each with its NUL. */
typedef struct EntryHead {
    uint32_t size; /* of the whole entry */
    uint8_t type, has_version;
    uint16_t detail; /* a JournalAuthorKind, or a flag: see LogEntry */
    uint64_t order;  /* grows across all of a user's segments */
    uint64_t time_ms;
} EntryHead;

/* A shelf starts with the offset below which its content has been evicted. */
typedef uint64_t ShelfFloor;

_Static_assert(sizeof(EntryHead) == 24 && sizeof(Version) == 88, "the format has no padding");

static inline UNUSED const char *shelf_name(Shelf shelf) {
    return shelf == SHELF_FIRST ? "first" : "later";
}
