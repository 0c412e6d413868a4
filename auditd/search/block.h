/* What the index (index.h) holds about one block of records, gathered a row at a time. */
#pragma once

#include "auditd/db/record.h"
#include "auditd/search/query.h"

/* Block N holds the records whose seq / BLOCK_RECORDS is N. */
#define BLOCK_RECORDS 256

/* Each stands for a field and a value. Two that collide only make a search read one block more. */
typedef VEC(int64_t) Terms;
void terms_add(Terms *terms, Field field, Str value);
/* One for each name in the path that has no wildcard. */
void terms_add_path(Terms *terms, Str path);

/* A zeroed one has no rows. */
typedef struct Block {
    int64_t first, last;              /* the seqs of its rows; 0 while it has none */
    int64_t earliest, latest;         /* their times */
    int64_t durations[BLOCK_RECORDS]; /* by seq % BLOCK_RECORDS, from `first` to `last`; or -1 */
    Terms terms;
    Buf previous[FIELD_TARGET]; /* the last row's values, which the next one mostly repeats */
    JsonDoc doc;
} Block;

/* Adds a row of `records`, with what record_find_targets() gave. One that does not follow the last
 * in the same block begins anew. */
void block_add(Block *block, const Value row[RECORD_COLUMNS], Str targets);
/* Begins anew, with the rows that the log has of that block. */
bool block_read(Block *block, Database *audit_log, int64_t number, Error *error);
/* Sorts the terms, and leaves one of each. */
void block_sort_terms(Block *block);
void block_clear(Block *block);
DEFINE_SCOPED(Block, block_clear)
