#include "auditd/search/index.h"

#include "auditd/proof/tree.h"

#include <endian.h>

#define ERA_BLOCKS 64
/* Calls that may write wait while a step runs. */
#define CATCH_UP_BLOCKS 16
/* The first format of audit.db that has this index. */
#define FIRST_FORMAT 2

/* Each is little-endian, and one more than the microseconds, or 0 for none. Two such rows fit in a
 * page. The last byte lets each be copied as eight. */
#define DURATION_BYTES 7
#define DURATION_MASK (((uint64_t)1 << 8 * DURATION_BYTES) - 1)
#define DURATIONS_BYTES (BLOCK_RECORDS * DURATION_BYTES + 1)

static int64_t mark_of(Str bytes) {
    Hash hash = hash_of(bytes);
    return leaf_mark(&hash);
}

static bool store_block(Database *audit_log, Block *block, Error *error) {
    const int64_t number = block->last / BLOCK_RECORDS;
    char bytes[DURATIONS_BYTES] = {0};
    const Str durations = {bytes, sizeof(bytes)};
    int64_t slowest = -1;
    for (int64_t place = block->first % BLOCK_RECORDS; place < BLOCK_RECORDS; place++) {
        uint64_t stored = htole64(((uint64_t)block->durations[place] + 1) & DURATION_MASK);
        memcpy(bytes + place * DURATION_BYTES, &stored, sizeof(stored));
        slowest = MAX(slowest, block->durations[place]);
    }
    block_sort_terms(block);
    VEC_EACH (term, &block->terms)
        if (!database_change(audit_log, "INSERT OR IGNORE INTO block_terms VALUES (?, ?, ?)",
                             VALUES(SQL_INT(number / ERA_BLOCKS), SQL_INT(*term), SQL_INT(number)),
                             error))
            return false;
    return database_change(
               audit_log, "INSERT OR REPLACE INTO block_durations VALUES (?, ?, ?)",
               VALUES(SQL_INT(number), SQL_INT(mark_of(durations)), SQL_BLOB(durations)), error) &&
           database_change(audit_log, "INSERT OR REPLACE INTO block_spans VALUES (?, ?, ?, ?)",
                           VALUES(SQL_INT(number), SQL_INT(block->earliest), SQL_INT(block->latest),
                                  SQL_INT(slowest)),
                           error);
}

static bool has_index(const Database *audit_log) {
    return database_version(audit_log) >= FIRST_FORMAT;
}

bool index_end(Database *audit_log, int64_t *block, Error *error) {
    *block = 0;
    if (has_index(audit_log) &&
        !database_number(audit_log, "SELECT max(block) + 1 FROM block_spans", NULL, block, error))
        return false;
    *block = MIN(MAX(*block, 0), TREE_MAX_SIZE / BLOCK_RECORDS);
    return true;
}

bool index_insert(Indexer *indexer, Database *audit_log, const Value *row, Str targets,
                  Error *error) {
    const int64_t seq = row[RECORD_SEQ].number, number = seq / BLOCK_RECORDS;
    int64_t end;
    if (!record_insert(audit_log, row, error))
        return false;
    block_add(&indexer->open, row, targets);
    if (seq % BLOCK_RECORDS != BLOCK_RECORDS - 1)
        return true;
    if (!index_end(audit_log, &end, error))
        return false;
    indexer->behind = !has_index(audit_log) || end != number ||
                      indexer->open.first != MAX(number * BLOCK_RECORDS, 1);
    return indexer->behind || store_block(audit_log, &indexer->open, error);
}

bool index_catch_up(Indexer *indexer, Database *audit_log, Error *error) {
    SCOPED(Block) block = {0};
    int64_t number, first, last;
    if (!index_end(audit_log, &number, error) ||
        !database_number(audit_log, "SELECT min(seq) FROM records", NULL, &first, error) ||
        !database_number(audit_log, "SELECT max(seq) FROM records", NULL, &last, error))
        return false;
    const int64_t full = (MIN(last, TREE_MAX_SIZE) + 1) / BLOCK_RECORDS;
    number = MAX(number, first / BLOCK_RECORDS);
    for (int left = CATCH_UP_BLOCKS; left > 0 && number < full; left--, number++) {
        if (!block_read(&block, audit_log, number, error))
            return false;
        if (block.first != MAX(number * BLOCK_RECORDS, first) ||
            block.last % BLOCK_RECORDS != BLOCK_RECORDS - 1)
            return error_set_code(error, ERROR_DAMAGED, "a record near record %lld is missing",
                                  (long long)number * BLOCK_RECORDS);
        if (!store_block(audit_log, &block, error))
            return false;
    }
    indexer->behind = number < full;
    return true;
}

bool index_prune(Database *audit_log, int64_t first_kept, Error *error) {
    const int64_t kept = first_kept / BLOCK_RECORDS;
    if (!has_index(audit_log))
        return true;
    LIST_EACH (
        sql, LIST("DELETE FROM block_spans WHERE block < ?",
                  "DELETE FROM block_durations WHERE block < ?",
                  "DELETE FROM block_terms WHERE era <= ?1 / " SPELL(ERA_BLOCKS) " AND block < ?1"))
        if (!database_change(audit_log, sql, VALUES(SQL_INT(kept)), error))
            return false;
    return true;
}

bool index_check(Database *audit_log, int64_t number, bool *whole, Error *error) {
    SCOPED(Block) block = {0};
    int64_t durations[BLOCK_RECORDS], slowest = -1, found;
    *whole = false;
    if (!block_read(&block, audit_log, number, error))
        return false;
    if (!index_durations(audit_log, number, true, durations, error))
        return error->code == ERROR_DAMAGED;
    for (int64_t place = block.first % BLOCK_RECORDS; place < BLOCK_RECORDS; place++)
        if (durations[place] != block.durations[place])
            return true;
    for (size_t place = 0; place < BLOCK_RECORDS; place++)
        slowest = MAX(slowest, durations[place]);
    bool done = database_number(
        audit_log,
        "SELECT earliest <= ? AND latest >= ? AND slowest = ? FROM block_spans WHERE block = ?",
        VALUES(SQL_INT(block.earliest), SQL_INT(block.latest), SQL_INT(slowest), SQL_INT(number)),
        &found, error);
    block_sort_terms(&block);
    VEC_EACH (term, &block.terms)
        if (done && found)
            done = database_number(
                audit_log, "SELECT 1 FROM block_terms WHERE era = ? AND term = ? AND block = ?",
                VALUES(SQL_INT(number / ERA_BLOCKS), SQL_INT(*term), SQL_INT(number)), &found,
                error);
    *whole = found;
    return done;
}

/* `sql` gives a block from ?1 to ?2, plus one. */
static bool find(Database *audit_log, const char *sql, BlockRange range, Value one, Value other,
                 int64_t *block, Error *error) {
    const int64_t low = range.back ? range.to : range.from;
    const int64_t high = range.back ? range.from : range.to;
    if (!database_number(audit_log, sql, VALUES(SQL_INT(low), SQL_INT(high), one, other), block,
                         error))
        return false;
    if (*block != 0 && (*block <= low || *block > high + 1))
        return error_set(error, "its index is out of order");
    --*block;
    return true;
}

#define BOTH_WAYS(table, condition)                                                                \
    {                                                                                              \
        "SELECT block + 1 FROM " table " WHERE block BETWEEN ?1 AND ?2 AND " condition             \
        " ORDER BY block LIMIT 1",                                                                 \
            "SELECT block + 1 FROM " table " WHERE block BETWEEN ?1 AND ?2 AND " condition         \
            " ORDER BY block DESC LIMIT 1"                                                         \
    }

bool index_find_term(Database *audit_log, BlockRange range, int64_t term, int64_t *block,
                     Error *error) {
    static const char *const sql[] = BOTH_WAYS("block_terms", "era = ?3 AND term = ?4");
    const int64_t step = range.back ? -1 : 1;
    *block = -1;
    for (int64_t era = range.from / ERA_BLOCKS;
         *block < 0 && (range.to / ERA_BLOCKS - era) * step >= 0; era += step)
        if (!find(audit_log, sql[range.back], range, SQL_INT(era), SQL_INT(term), block, error))
            return false;
    return true;
}

bool index_find_time(Database *audit_log, BlockRange range, int64_t since, int64_t until,
                     int64_t *block, Error *error) {
    static const char *const sql[] = BOTH_WAYS("block_spans", "latest >= ?3 AND earliest < ?4");
    return find(audit_log, sql[range.back], range, SQL_INT(since), SQL_INT(until), block, error);
}

Rows index_slowest(Database *audit_log, int64_t first, int64_t last, Error *error) {
    return database_query(
        audit_log,
        "SELECT block, slowest FROM block_spans WHERE block BETWEEN ? AND ? ORDER BY block",
        VALUES(SQL_INT(first), SQL_INT(last)), error);
}

bool index_durations(Database *audit_log, int64_t block, bool check,
                     int64_t durations[BLOCK_RECORDS], Error *error) {
    static const char none[DURATIONS_BYTES];
    int64_t pruned;
    SCOPED(Rows)
    row = database_query(audit_log, "SELECT durations, mark FROM block_durations WHERE block = ?",
                         VALUES(SQL_INT(block)), error);
    const bool found = rows_next(&row);
    const Str stored = found ? rows_bytes(&row, 0) : (Str){none, sizeof(none)};
    if (!found && (row.failed ||
                   !database_number(audit_log, "SELECT pruned FROM head", NULL, &pruned, error)))
        return false;
    if (found ? stored.len != DURATIONS_BYTES || (check && mark_of(stored) != rows_int(&row, 1))
              : pruned < (block + 1) * BLOCK_RECORDS - 1)
        return error_set_code(error, ERROR_DAMAGED, "its index fails its check");
    for (size_t place = 0; place < BLOCK_RECORDS; place++) {
        uint64_t value;
        memcpy(&value, stored.data + place * DURATION_BYTES, sizeof(value));
        durations[place] = (int64_t)(le64toh(value) & DURATION_MASK) - 1;
    }
    return true;
}
