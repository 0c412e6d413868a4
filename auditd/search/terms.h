/*
 * The index behind the filters. An SQLite index for each would cost every commit a page apiece, so
 * records are indexed a block at a time instead: which values occur in the block, and what time it
 * spans. A search reads the blocks that have all that it wants, and those not indexed yet.
 */
#pragma once

#include "auditd/db/database.h"
#include "auditd/search/query.h"

/* Block N holds the records whose seq / BLOCK_RECORDS is N. */
#define BLOCK_RECORDS 256

/* Hashes of a field and a value. Two that collide only make a search read one block more. */
typedef VEC(int64_t) Terms;
void terms_add(Terms *terms, Field field, Str value);
/* One for each name in the path that has no wildcard. */
void terms_add_path(Terms *terms, Str path);

/* Call after each insert, in its transaction. It indexes the block that `seq` fills, if any. */
bool terms_note(Database *audit_log, int64_t seq, Error *error);
/* If `seq` ends a block: whether searches find each of its records. */
bool terms_check(Database *audit_log, int64_t seq, bool *indexed, Error *error);
/* Whether searches still read the block that is not full, in a log that ends at `last`. */
bool terms_check_end(Database *audit_log, int64_t last, bool *read, Error *error);
/* Forgets the blocks that lie wholly before `first_kept`. */
bool terms_prune(Database *audit_log, int64_t first_kept, Error *error);
