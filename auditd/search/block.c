#include "auditd/search/block.h"

#define FNV_START 0xcbf29ce484222325
#define FNV_PRIME 0x100000001b3
/* How a UUID of version 7 starts. */
#define UUID_TIME "01234567-89ab"

static const RecordColumn column_of[FIELD_TARGET] = {
    [FIELD_EVENT] = RECORD_EVENT,
    [FIELD_USER] = RECORD_USER,
    [FIELD_WORKSPACE] = RECORD_WORKSPACE,
    [FIELD_SERVER] = RECORD_SERVER,
    [FIELD_TOOL] = RECORD_TOOL,
    [FIELD_STATUS] = RECORD_STATUS,
    [FIELD_EFFECT] = RECORD_EFFECT,
    [FIELD_APPROVER] = RECORD_APPROVER,
    [FIELD_RUN] = RECORD_RUN,
    [FIELD_CALL] = RECORD_CALL,
};

/* Every call has an id of its own, and its hash would be an insert at a random place. But an id
 * starts with its time, which rises, and which the calls of a busy moment share. */
static bool read_uuid_time(Str id, uint64_t *time) {
    *time = 0;
    if (id.len < strlen(UUID_TIME))
        return false;
    for (size_t i = 0; i < strlen(UUID_TIME); i++) {
        char digit = id.data[i];
        if (digit >= '0' && digit <= '9')
            *time = *time << 4 | (uint64_t)(digit - '0');
        else if (digit >= 'a' && digit <= 'f')
            *time = *time << 4 | (uint64_t)(digit - 'a' + 10);
        else if (digit != '-' || UUID_TIME[i] != '-')
            return false;
    }
    return true;
}

void terms_add(Terms *terms, Field field, Str value) {
    uint64_t term;
    if (field != FIELD_CALL || !read_uuid_time(value, &term)) {
        term = (FNV_START ^ field) * FNV_PRIME;
        for (size_t i = 0; i < value.len; i++)
            term = (term ^ (uint8_t)value.data[i]) * FNV_PRIME;
    }
    if (terms->count == 0 || terms->data[terms->count - 1] != (int64_t)term)
        vec_push(terms, (int64_t)term);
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

static void add_targets(Block *block, Str targets) {
    SCOPED(Buf) scratch = {0};
    Error ignored;
    JSON_EACH (target, json_parse_deep(&block->doc, targets, RECORD_MAX_DEPTH, &ignored))
        terms_add_path(&block->terms, json_string(target, &scratch));
}

void block_add(Block *block, const Value row[RECORD_COLUMNS], Str targets) {
    const int64_t seq = row[RECORD_SEQ].number, time = row[RECORD_TIME].number;
    const bool begins = !block->first || seq != block->last + 1 || seq % BLOCK_RECORDS == 0;
    if (begins) {
        block_clear(block);
        block->first = seq;
        block->earliest = block->latest = time;
    }
    block->last = seq;
    block->earliest = MIN(block->earliest, time);
    block->latest = MAX(block->latest, time);
    block->durations[seq % BLOCK_RECORDS] =
        row[RECORD_DURATION].type == SQLITE_INTEGER ? row[RECORD_DURATION].number : -1;
    for (Field field = 0; field < FIELD_TARGET; field++) {
        Str value = row[column_of[field]].bytes;
        Buf *previous = &block->previous[field];
        if (field == FIELD_CALL) {
            terms_add(&block->terms, field, value);
        } else if (begins || !str_equal(value, buf_str(previous))) {
            terms_add(&block->terms, field, value);
            buf_resize(previous, 0);
            buf_put(previous, value);
        }
    }
    if (targets.len > 0 && row[RECORD_EFFECT].bytes.len > 0)
        add_targets(block, targets);
}

bool block_read(Block *block, Database *audit_log, int64_t number, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Rows)
    rows = database_query(
        audit_log, "SELECT * FROM records WHERE seq >= ? AND seq < ? ORDER BY seq",
        VALUES(SQL_INT(MAX(number * BLOCK_RECORDS, 1)), SQL_INT((number + 1) * BLOCK_RECORDS)),
        error);
    block_clear(block);
    while (rows_next(&rows)) {
        Value row[RECORD_COLUMNS];
        for (RecordColumn column = 0; column < RECORD_COLUMNS; column++)
            row[column] = rows_value(&rows, (int)column);
        const int64_t seq = rows_int(&rows, RECORD_SEQ);
        if (row[RECORD_SEQ].type != SQLITE_INTEGER || seq < 1 || seq / BLOCK_RECORDS != number ||
            (block->first && seq != block->last + 1))
            return error_set_code(error, ERROR_DAMAGED, "a record is missing after record %lld",
                                  (long long)block->last);
        const Json *record = row[RECORD_EFFECT].bytes.len > 0
                                 ? record_parse(&doc, row[RECORD_LINE].bytes, IGNORE_ERROR)
                                 : NULL;
        block_add(block, row, record_find_targets(record));
    }
    return !rows.failed;
}

static int compare_terms(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void block_sort_terms(Block *block) {
    Terms *terms = &block->terms;
    size_t kept = 0;
    if (terms->count)
        qsort(terms->data, terms->count, sizeof(*terms->data), compare_terms);
    VEC_EACH (term, terms)
        if (kept == 0 || terms->data[kept - 1] != *term)
            terms->data[kept++] = *term;
    terms->count = kept;
}

void block_clear(Block *block) {
    block->first = block->last = 0;
    vec_clear(&block->terms);
    for (Field field = 0; field < FIELD_TARGET; field++)
        buf_clear(&block->previous[field]);
    json_doc_clear(&block->doc);
}
