/*
 * Going through the log's records from the slowest on, and among equals from the newest.
 *
 * It merges the indexed blocks, and holds only each one's next record. Those that are not indexed
 * yet it holds one by one.
 */
#pragma once

#include "auditd/db/database.h"

typedef struct Timing {
    int64_t duration, seq;
} Timing;
/* The slower, or else the newer, is the greater. For qsort(). */
int timing_compare(const void *left, const void *right);

typedef struct Slowest {
    Database *audit_log;
    int64_t first, last;
    VEC(struct Contender) heap;
} Slowest;

/* For the records `first` to `last`. `unindexed` is from index_end(). No read stays open. */
bool slowest_begin(Slowest *slowest, Database *audit_log, int64_t first, int64_t last,
                   int64_t unindexed, Error *error);
/* Its seq is 0 at the end. */
bool slowest_next(Slowest *slowest, Timing *next, Error *error);
void slowest_clear(Slowest *slowest);
