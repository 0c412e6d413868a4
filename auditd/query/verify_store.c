#include "auditd/db/record.h"
#include "auditd/proof/head.h"
#include "auditd/query/progress.h"
#include "auditd/query/verify.h"
#include "auditd/search/index.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/json/splice.h"

#define PROGRESS_RECORDS 1024

#define SELECT_ROWS                                                                                \
    "SELECT seq, mark, line, receipt, time, event, user, workspace, run, call_id, server, tool,"   \
    " status, effect, approver, duration_us FROM records LEFT JOIN receipts USING (seq)"           \
    " ORDER BY seq"
enum {
    COLUMN_SEQ,
    COLUMN_MARK,
    COLUMN_LINE,
    COLUMN_RECEIPT,
    COLUMN_TIME,
    COLUMN_TEXTS
};
static const char *const text_fields[] = {"event", "user", "workspace", "session_id", "call_id"};

typedef struct StoreWalk {
    LogChecker checker;
    JsonDoc doc;
    Buf scratch;
    int64_t unindexed;
} StoreWalk;

static void walk_clear(StoreWalk *walk) {
    json_doc_clear(&walk->doc);
    buf_clear(&walk->scratch);
}
DEFINE_SCOPED(StoreWalk, walk_clear)

static bool column_is(const Rows *row, int column, Value value) {
    return sqlite3_column_type(row->statement, column) == value.type &&
           (value.type == SQLITE_INTEGER ? rows_int(row, column) == value.number
                                         : str_equal(rows_bytes(row, column), value.bytes));
}

/* The columns are not signed, and an edit of one would hide its record from searches. */
static bool columns_match(StoreWalk *walk, const Rows *row, const Json *record) {
    int column = COLUMN_TEXTS;
    Json facets[FACETS];
    for (size_t i = 0; i < COUNT(text_fields); i++, column++) {
        const Json *field = json_get(record, text_fields[i]);
        if (sqlite3_column_type(row->statement, column) == SQLITE_BLOB)
            return false;
        buf_resize(&walk->scratch, 0);
        json_put_string(&walk->scratch, rows_bytes(row, column));
        if (!str_equal(buf_str(&walk->scratch), field ? json_raw(field) : str("\"\"")))
            return false;
    }
    record_find_facets(facets, record);
    for (size_t i = 0; i < FACETS; i++, column++)
        if (!column_is(row, column, record_facet_value(&facets[i], &walk->scratch)))
            return false;
    return sqlite3_column_type(row->statement, COLUMN_TIME) == SQLITE_INTEGER &&
           json_string_is(json_get(record, "timestamp"),
                          timestamp_format((uint64_t)rows_int(row, COLUMN_TIME)).text);
}

static bool check_row(StoreWalk *walk, const Rows *row, Error *error) {
    LogChecker *checker = &walk->checker;
    Str line = rows_bytes(row, COLUMN_LINE), receipt = rows_bytes(row, COLUMN_RECEIPT);
    int64_t mark;
    if (!checker_add(checker, line, &mark, error))
        return false;
    int64_t seq = checker->tree.size;
    const Json *record = record_parse(&walk->doc, line, IGNORE_ERROR);
    const Json *receipt_hash = json_get(record, "receipt_sha256");
    if (mark != rows_int(row, COLUMN_MARK))
        return checker_blame(checker, seq, "was edited", error);
    /* The common fields can take a record past the parser's limit on values. */
    if (!record && walk->doc.fault == JSON_FAULT_LIMIT)
        return true;
    if (seq != rows_int(row, COLUMN_SEQ) || !columns_match(walk, row, record))
        return checker_blame(checker, seq, "differs from the columns that find it", error);
    if (receipt.len ? !json_string_is(receipt_hash, digest_of(receipt).hex) : receipt_hash != NULL)
        return checker_blame(checker, seq, "has had its receipt edited, deleted or added", error);
    return true;
}

static bool check_rows(StoreWalk *walk, Database *audit_log, Error *error) {
    LogChecker *checker = &walk->checker;
    const Verdict *verdict = checker->verdict;
    SCOPED(Rows) rows = database_query(audit_log, SELECT_ROWS, NULL, error);
    SCOPED(Rows)
    notes =
        database_query(audit_log, "SELECT size, note FROM checkpoints WHERE size > ? ORDER BY size",
                       VALUES(SQL_INT(verdict->pruned)), error);
    bool has_note = rows_next(&notes);
    while (!notes.failed && rows_next(&rows)) {
        bool indexed = true;
        if (!check_row(walk, &rows, error))
            return false;
        int64_t seq = checker->tree.size, count = seq - verdict->pruned;
        if (has_note && rows_int(&notes, 0) == seq) {
            if (!checker_checkpoint(checker, rows_bytes(&notes, 1), error))
                return false;
            has_note = rows_next(&notes);
        }
        if (seq % BLOCK_RECORDS == BLOCK_RECORDS - 1 && seq / BLOCK_RECORDS < walk->unindexed &&
            !index_check(audit_log, seq / BLOCK_RECORDS, &indexed, error))
            return false;
        if (!indexed)
            return checker_blame(checker, seq, "or one before it is hidden from searches", error);
        if (count % PROGRESS_RECORDS == 1)
            progress_show("Verifying", (uint64_t)count,
                          (double)count / (double)(verdict->latest.size - verdict->pruned));
    }
    if (rows.failed || notes.failed)
        return error_prefix(error, "after record %lld", (long long)checker->tree.size);
    /* One that is left over shows a cut that the head was set back to hide. */
    return checker_end(checker, error) &&
           (!has_note || checker_checkpoint(checker, rows_bytes(&notes, 1), error));
}

static bool check_file(Database *audit_log, Error *error) {
    SCOPED(Rows) row = database_query(audit_log, "PRAGMA integrity_check(1)", NULL, error);
    return rows_next(&row) &&
           (streq(rows_text(&row, 0), "ok") ||
            error_set_code(error, ERROR_DAMAGED, "audit.db is damaged: %s", rows_text(&row, 0)));
}

static bool check_store(Database *audit_log, const Trust *trust, Verdict *verdict, Error *error) {
    SCOPED(Head) head = {0};
    SCOPED(StoreWalk) walk = {0};
    if (!head_load(&head, audit_log, error))
        return false;
    if (!head.found)
        return error_set(error, "the log has no checkpoint");
    if (!checker_begin(&walk.checker, trust, &head.key, &head.pruned, buf_str(&head.note), verdict,
                       error) ||
        !index_end(audit_log, &walk.unindexed, error) || !check_rows(&walk, audit_log, error))
        return false;
    if (head.pruned.size > 0 &&
        !streq(walk.checker.recorded_until, timestamp_format((uint64_t)head.pruned_until).text))
        return error_set(error, "the time up to which records were pruned was edited");
    if (walk.unindexed > (head.tree.size + 1) / BLOCK_RECORDS)
        return checker_blame(&walk.checker, head.tree.size,
                             "or one near it is hidden from searches", error);
    return check_file(audit_log, error);
}

bool verify_store(Database *audit_log, const Trust *trust, Verdict *verdict, Error *error) {
    *verdict = (Verdict){.kept_size = -1};
    if (!audit_log)
        return error_set(error, "there is no log");
    bool whole =
        database_script(audit_log, "BEGIN", error) && check_store(audit_log, trust, verdict, error);
    database_rollback(audit_log);
    progress_end();
    return whole;
}
