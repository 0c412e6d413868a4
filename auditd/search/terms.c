#include "auditd/search/terms.h"

#include "auditd/db/record.h"

#define FNV_START 0xcbf29ce484222325
#define FNV_PRIME 0x100000001b3

void terms_add(Terms *terms, Field field, Str value) {
    uint64_t hash = (FNV_START ^ field) * FNV_PRIME;
    for (size_t i = 0; i < value.len; i++)
        hash = (hash ^ (uint8_t)value.data[i]) * FNV_PRIME;
    vec_push(terms, (int64_t)hash);
}

void terms_add_path(Terms *terms, Str path) {
    for (size_t start = 0, end = 0; start < path.len; start = ++end) {
        bool plain = true;
        for (; end < path.len && path.data[end] != '/'; end++)
            plain = plain && !strchr("*?[]\\", path.data[end]);
        if (plain && end > start)
            terms_add(terms, FIELD_TARGET, (Str){path.data + start, end - start});
    }
}

static void add_targets(Terms *terms, JsonDoc *doc, Str line) {
    SCOPED(Buf) scratch = {0};
    const Json *record = record_parse(doc, line, IGNORE_ERROR);
    JSON_EACH (target, json_get(json_get(record, "side_effect"), "target"))
        terms_add_path(terms, json_string(target, &scratch));
}

static int compare_terms(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static bool collect(Database *audit_log, int64_t first, Terms *terms, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    int64_t previous[FIELD_RUN] = {0};
    SCOPED(Rows)
    rows = database_query(audit_log,
                          "SELECT event, user, workspace, server, tool, status, effect, approver,"
                          " line FROM records WHERE seq >= ? AND seq < ? ORDER BY seq",
                          VALUES(SQL_INT(first), SQL_INT(first + BLOCK_RECORDS)), error);
    while (rows_next(&rows)) {
        for (Field field = 0; field < FIELD_RUN; field++) {
            terms_add(terms, field, rows_bytes(&rows, (int)field));
            int64_t term = terms->data[terms->count - 1];
            terms->count -= term == previous[field]; /* less to sort */
            previous[field] = term;
        }
        if (rows_text(&rows, FIELD_EFFECT)[0])
            add_targets(terms, &doc, rows_bytes(&rows, FIELD_RUN));
    }
    if (terms->count)
        qsort(terms->data, terms->count, sizeof(*terms->data), compare_terms);
    return !rows.failed;
}

bool terms_note(Database *audit_log, int64_t seq, Error *error) {
    if (seq % BLOCK_RECORDS != BLOCK_RECORDS - 1)
        return true;
    int64_t block = seq / BLOCK_RECORDS, first = block * BLOCK_RECORDS;
    Terms terms = {0};
    bool done = collect(audit_log, first, &terms, error);
    VEC_EACH (term, &terms)
        if (done && (term == terms.data || term[-1] != *term))
            done = database_change(audit_log, "INSERT OR IGNORE INTO terms VALUES (?, ?)",
                                   VALUES(SQL_INT(*term), SQL_INT(block)), error);
    vec_clear(&terms);
    return done && database_change(audit_log,
                                   "INSERT OR REPLACE INTO blocks SELECT ?, min(time), max(time)"
                                   " FROM records WHERE seq >= ?",
                                   VALUES(SQL_INT(block), SQL_INT(first)), error);
}

bool terms_check(Database *audit_log, int64_t seq, bool *indexed, Error *error) {
    int64_t block = seq / BLOCK_RECORDS, first = block * BLOCK_RECORDS, found = 1;
    Terms terms = {0};
    bool done =
        seq % BLOCK_RECORDS != BLOCK_RECORDS - 1 ||
        (collect(audit_log, first, &terms, error) &&
         database_number(audit_log,
                         "SELECT min(time) >= earliest AND max(time) <= latest FROM records,"
                         " blocks WHERE block = ? AND seq BETWEEN ? AND ?",
                         VALUES(SQL_INT(block), SQL_INT(first), SQL_INT(seq)), &found, error));
    VEC_EACH (term, &terms)
        if (done && found && (term == terms.data || term[-1] != *term))
            done = database_number(audit_log, "SELECT 1 FROM terms WHERE term = ? AND block = ?",
                                   VALUES(SQL_INT(*term), SQL_INT(block)), &found, error);
    vec_clear(&terms);
    *indexed = found;
    return done;
}

bool terms_check_end(Database *audit_log, int64_t last, bool *read, Error *error) {
    int64_t early;
    bool done = database_number(audit_log, "SELECT 1 FROM blocks WHERE block >= ?",
                                VALUES(SQL_INT((last + 1) / BLOCK_RECORDS)), &early, error);
    *read = !early;
    return done;
}

bool terms_prune(Database *audit_log, int64_t first_kept, Error *error) {
    const Value *kept = VALUES(SQL_INT(first_kept / BLOCK_RECORDS));
    int64_t stale, all;
    if (!database_number(audit_log, "SELECT count(*) FROM blocks WHERE block < ?", kept, &stale,
                         error) ||
        !database_number(audit_log, "SELECT count(*) FROM blocks", NULL, &all, error))
        return false;
    /* It takes a pass over all terms, so it waits until that frees a fair share of them. */
    return stale * 16 <= all ||
           (database_change(audit_log, "DELETE FROM terms WHERE block < ?", kept, error) &&
            database_change(audit_log, "DELETE FROM blocks WHERE block < ?", kept, error));
}
