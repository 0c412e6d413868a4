/* A segment's files, as docs/reference/journal.md describes them. */
#pragma once

#include "supervisor/journal/journal.h"

#define LOG_FILE "log"
#define LOG_MAGIC "PSTNJRNL"
/* Version 1 differs only in having no SHELF_MOVED and no DOUBT_WRITTEN. */
#define LOG_VERSION 2
/* A segment's name starts with this many digits of a digest of its run. */
#define RUN_DIGITS 16
/* An entry's `order` is at least its time, shifted by this. */
#define ORDER_SHIFT 20
/* In a workspace's folder while an undo is under way. It holds that undo's id. */
#define UNDOING_FILE "undoing"
#define UNDOING_BYTES 128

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

/* Why what an ENTRY_AFTER found may not be its author's work. */
typedef enum Doubt {
    DOUBT_NONE,
    DOUBT_UNKNOWN, /* it may even have been taken away, and the Version is then the earlier one */
    DOUBT_WRITTEN, /* another process has written to it too */
} Doubt;

/* A Version follows if `has_version`, and then two texts, each with its NUL. */
typedef struct EntryHead {
    uint32_t size; /* of the whole entry */
    uint8_t type, has_version;
    uint16_t detail; /* a JournalAuthorKind, a Doubt, or LogEntry's `alters` */
    uint64_t order;  /* grows across all of a user's segments */
    uint64_t time_ms;
} EntryHead;

/* A shelf starts with the offset below which its content has been evicted. */
typedef uint64_t ShelfFloor;
/* In SHELF_MOVED: a 64-bit count of the room that its files take, so that no sweep has to walk it.
 */
#define MOVED_BYTES_FILE "bytes"

_Static_assert(sizeof(EntryHead) == 24 && sizeof(Version) == 88, "the format has no padding");

static inline UNUSED const char *shelf_name(Shelf shelf) {
    return shelf == SHELF_FIRST ? "first" : shelf == SHELF_LATER ? "later" : "moved";
}

/* Where its content starts, in the file that holds it. */
static inline UNUSED uint64_t content_start(const Version *version) {
    return version->shelf == SHELF_MOVED ? 0 : version->offset;
}
