/* The authors that one writer logs for, each with the segment of its run. */
#pragma once

#include "supervisor/journal/snapshot.h"

/* A run's segment. It stays open while an author has it. */
typedef struct Volume {
    Snapshots snapshots;
    unsigned uses;
} Volume;

typedef struct HeldAuthor {
    LIST_ENTRY(HeldAuthor) entry;
    JournalAuthor author;
    uint64_t number;
    Volume *volume;
    unsigned uses;
} HeldAuthor;

typedef struct HeldAuthors {
    LIST_HEAD(, HeldAuthor) all;
    HeldAuthor *current; /* which counts as a use */
    uint64_t count;
} HeldAuthors;

/* Makes it the current one, and starts its run's segment unless that is open. */
bool held_choose(HeldAuthors *authors, Retention *retention, const char *workspace,
                 const JournalAuthor *author, Error *error);
HeldAuthor *held_use(HeldAuthor *held);
/* The last use frees it. Accepts NULL. */
void held_release(HeldAuthor *held);
Segment *held_segment(const HeldAuthor *held);

/* Queues the entry that says whose the next ones are, unless the log says so already. */
void held_announce(const HeldAuthor *by);
void held_queue(const HeldAuthor *by, EntryType type, unsigned detail, const Version *version,
                const char *path);
/* An entry that must be written before the act. If it is not, it is forgotten. */
bool held_log_now(const HeldAuthor *by, EntryType type, bool alters, const Version *version,
                  const char *path, const char *second, bool forced, Error *error);
void held_flush_all(HeldAuthors *authors);
