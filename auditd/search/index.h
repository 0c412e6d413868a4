/*
 * The index behind every search. An SQLite index would cost each record an insert at some far
 * place, and each commit a page, so records are indexed a block at a time instead: which values
 * occur in the block, what time it spans, and how long each record took. A search reads the blocks
 * that have all that it wants, and all that come after the last indexed one.
 *
 * Terms are kept in order within an era of blocks. So indexing touches only the pages of the newest
 * era, however long the log is, and a search makes one seek in each era.
 */
#pragma once

#include "auditd/search/block.h"

/* The writer's side. A zeroed one is ready; clear its block after a rollback. */
typedef struct Indexer {
    Block open;
    bool behind; /* a full block waits for index_catch_up() */
} Indexer;

/* Inserts a row of `records` in the open transaction, and indexes the block that it fills, if any.
 * See record_insert() for `row`, and block_add() for `targets`. */
bool index_insert(Indexer *indexer, Database *audit_log, const Value *row, Str targets,
                  Error *error);
/* Indexes a few of the full blocks that are not indexed yet, and sets `behind` if there are more.
 */
bool index_catch_up(Indexer *indexer, Database *audit_log, Error *error);
/* Forgets the blocks that lie wholly before `first_kept`. */
bool index_prune(Database *audit_log, int64_t first_kept, Error *error);

/* The first block that is not indexed. */
bool index_end(Database *audit_log, int64_t *block, Error *error);
/* Whether searches find each record of an indexed block. */
bool index_check(Database *audit_log, int64_t block, bool *whole, Error *error);

/* Indexed blocks, to be gone through from one to the other. Both belong to it. */
typedef struct BlockRange {
    int64_t from, to;
    bool back; /* `from` is the higher */
} BlockRange;
/* Each gives the range's first block that has the term, or a time from `since` and before `until`;
 * or else -1. */
bool index_find_term(Database *audit_log, BlockRange range, int64_t term, int64_t *block,
                     Error *error);
bool index_find_time(Database *audit_log, BlockRange range, int64_t since, int64_t until,
                     int64_t *block, Error *error);

/* Rows of an indexed block and its longest duration, or -1, for `first` to `last`, in order. */
Rows index_slowest(Database *audit_log, int64_t first, int64_t last, Error *error);
/* By seq % BLOCK_RECORDS, with -1 for none. With `check`, it fails if they were damaged. A block
 * that retention has taken has none. */
bool index_durations(Database *audit_log, int64_t block, bool check,
                     int64_t durations[BLOCK_RECORDS], Error *error);
