#include "auditd/store/retention.h"

#include "auditd/store/state.h"
#include "auditd/store/timeline.h"
#include "protocol/base/clock.h"
#include "protocol/json/splice.h"

#include <stdio.h>

/* How the size limit is shared, so that attachments cannot push records out. */
#define RECORDS_SHARE(max) ((max) / 8 * 5)
#define ATTACHMENTS_SHARE(max) ((max) / 4)
#define JOURNAL_SHARE(max) ((max) / 16)

#define MAX_BATCH_BYTES (4 * MIB)
#define MAX_JOURNAL_BYTES (8 * MIB)
/* Calls that may write wait while a step runs. */
#define MAX_STEP_BYTES (8 * MIB)
#define MAX_SLACK_BYTES (2 * MIB)
#define ROW_OVERHEAD_BYTES 400
#define PAGE_BYTES 4096
#define MILESTONE_PAUSE_MS 60000

typedef struct Cut {
    Tree tree;
    int64_t until_ms;
    const char *reason; /* of the last record taken; NULL if there is nothing worth a cut */
} Cut;

bool retention_fit_journals(const Retention *retention, AuditLog *audit_log, Database *state,
                            Error *error) {
    uint64_t bytes = MAX_JOURNAL_BYTES;
    if (retention->max_bytes)
        bytes = MIN(bytes, JOURNAL_SHARE(retention->max_bytes));
    AUTO_FREE char *settings =
        xprintf("PRAGMA journal_size_limit = %llu; PRAGMA wal_autocheckpoint = %llu",
                (unsigned long long)bytes, (unsigned long long)(bytes / 2 / PAGE_BYTES));
    return database_script(audit_log->database, settings, error) &&
           database_script(state, settings, error);
}

size_t retention_batch_bytes(const Retention *retention) {
    return retention->max_bytes ? MIN(MAX_BATCH_BYTES, retention->max_bytes / 32) : MAX_BATCH_BYTES;
}

bool retention_due(const Retention *retention) {
    return retention->unfinished ||
           (retention->max_bytes && retention->unmeasured >= retention_batch_bytes(retention) / 2);
}

static bool measure(Database *database, int64_t *bytes, Error *error) {
    return database_number(database,
                           "SELECT (page_count - freelist_count) * page_size"
                           " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                           NULL, bytes, error);
}

/* A little more than it must, so that steps are few. */
static int64_t excess(int64_t bytes, uint64_t share) {
    if (share == 0 || bytes <= (int64_t)share)
        return 0;
    return bytes - (int64_t)share + (int64_t)MIN(share / 8, MAX_SLACK_BYTES);
}

static bool refuse_damage(int64_t seq, Error *error) {
    return error_set_code(error, ERROR_DAMAGED,
                          "record %lld fails its check; run `postern audit verify`",
                          (long long)seq);
}

/* The time column is not signed, and an edit of it must not get a record removed early. */
static bool line_has_time(Str line, int64_t time) {
    char wanted[64];
    const char *field = memmem(line.data, line.len, "\"timestamp\":", strlen("\"timestamp\":"));
    size_t len = (size_t)snprintf(wanted, sizeof(wanted), "\"timestamp\":\"%s\"",
                                  timestamp_format((uint64_t)time).text);
    return field && len <= line.len - (size_t)(field - line.data) &&
           memcmp(field, wanted, len) == 0;
}

/*
 * The last record that is past its age, or 0. The timeline must say so, since the record's own time
 * may be wrong. The timeline is not signed, though, so the signed time of this record must say so
 * too. Earlier records are at least as old, whatever times they carry.
 */
static bool find_expired(const Retention *retention, AuditLog *audit_log, Database *state,
                         int64_t *seq, Error *error) {
    int64_t aged = 0;
    *seq = 0;
    if (retention->keep_ms &&
        !timeline_last_aged(state, audit_log->database, retention->keep_ms, &aged, error))
        return false;
    SCOPED(Rows)
    row = database_query(
        audit_log->database,
        "SELECT seq, time, mark, line FROM records WHERE seq <= ? AND time < ? ORDER BY seq DESC",
        VALUES(SQL_INT(aged), SQL_INT((int64_t)clock_wall_ms() - (int64_t)retention->keep_ms)),
        error);
    if (!rows_next(&row))
        return !row.failed;
    *seq = rows_int(&row, 0);
    Hash leaf = leaf_hash(rows_bytes(&row, 3));
    return (rows_int(&row, 2) == leaf_mark(&leaf) &&
            line_has_time(rows_bytes(&row, 3), rows_int(&row, 1))) ||
           refuse_damage(*seq, error);
}

/* The tree at the cut comes from the lines, so an edit among them still shows once they are gone.
 */
static bool choose_cut(Retention *retention, AuditLog *audit_log, int64_t expired, Cut *cut,
                       Error *error) {
    const Head *head = &audit_log->log_signer.head;
    int64_t size, taken = 0, now = (int64_t)clock_wall_ms();
    *cut = (Cut){head->pruned, head->pruned_until};
    if (!measure(audit_log->database, &size, error))
        return false;
    int64_t wanted = excess(size, RECORDS_SHARE(retention->max_bytes));
    SCOPED(Rows)
    rows = database_query(audit_log->database,
                          "SELECT seq, time, event, mark, line, length(receipt) FROM records"
                          " LEFT JOIN receipts USING (seq) WHERE seq > ? ORDER BY seq",
                          VALUES(SQL_INT(head->pruned.size)), error);
    while (rows_next(&rows)) {
        int64_t time = rows_int(&rows, 1);
        bool is_old = rows_int(&rows, 0) <= expired;
        if (!is_old && taken >= wanted)
            break;
        if (taken >= (int64_t)MAX_STEP_BYTES) {
            retention->unfinished = true;
            return true;
        }
        Str line = rows_bytes(&rows, 4);
        Hash leaf = leaf_hash(line);
        tree_add(&cut->tree, leaf);
        if (rows_int(&rows, 0) != cut->tree.size || rows_int(&rows, 3) != leaf_mark(&leaf) ||
            !line_has_time(line, time))
            return refuse_damage(cut->tree.size, error);
        /* To remove only the record of the last cut would gain nothing, and never end. */
        if (taken > 0 || !streq(rows_text(&rows, 2), RETENTION_EVENT))
            cut->reason = is_old ? "age" : "size";
        /* A time that is yet to come would make every later query say that it reaches the cut. */
        if (time <= now - (is_old ? (int64_t)retention->keep_ms : 0))
            cut->until_ms = MAX(cut->until_ms, time);
        taken += (int64_t)line.len + rows_int(&rows, 5) + ROW_OVERHEAD_BYTES;
    }
    retention->unfinished |= cut->reason && wanted > 0;
    return !rows.failed;
}

static Buf fields_begin(const Retention *retention, const char *action, const char *reason) {
    Buf fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", action);
    json_add_text(&fields, "reason", reason);
    json_add_number(&fields, "keep_ms", retention->keep_ms);
    json_add_number(&fields, "most_bytes", retention->max_bytes);
    return fields;
}

/* The cut, its record and the checkpoint over both are one transaction. */
static bool prune_records(Retention *retention, AuditLog *audit_log, Database *state,
                          Error *error) {
    Cut cut;
    int64_t expired;
    if (!find_expired(retention, audit_log, state, &expired, error) ||
        !choose_cut(retention, audit_log, expired, &cut, error))
        return false;
    if (!cut.reason)
        return true;
    if (!log_signer_made_cut(&audit_log->log_signer))
        return refuse_damage(audit_log->log_signer.head.pruned.size + 1, error);
    SCOPED(Buf) fields = fields_begin(retention, "prune", cut.reason);
    json_add_number(&fields, "first", (uint64_t)audit_log->log_signer.head.pruned.size + 1);
    json_add_number(&fields, "last", (uint64_t)cut.tree.size);
    json_add_text(&fields, "until", timestamp_format((uint64_t)cut.until_ms).text);
    return audit_log_append_own(audit_log, RETENTION_EVENT, &fields, error) &&
           log_signer_cut(&audit_log->log_signer, audit_log->database, &cut.tree, cut.until_ms,
                          error) &&
           audit_log_remove_pruned(audit_log, error) && audit_log_commit(audit_log, true, error) &&
           database_shrink_journal(audit_log->database, error);
}

static bool choose_attachments(const Retention *retention, Database *state, int64_t *last,
                               Buf *fields, Error *error) {
    int64_t size, taken = 0, count = 0, expired = 0;
    int64_t cutoff = timeline_clock()->now - (int64_t)retention->keep_ms + ATTACHMENT_KEEP_MS;
    uint64_t share = ATTACHMENTS_SHARE(retention->max_bytes);
    const char *reason = NULL;
    if ((retention->keep_ms && !database_number(state, "SELECT " LAST_ATTACHMENT_EXPIRED_BY,
                                                VALUES(SQL_INT(cutoff)), &expired, error)) ||
        !measure(state, &size, error) ||
        (excess(size, share) &&
         !database_number(state, "SELECT sum(length(bytes) + ?) FROM attachments",
                          VALUES(SQL_INT(ROW_OVERHEAD_BYTES)), &size, error)))
        return false;
    SCOPED(Rows)
    rows =
        database_query(state, "SELECT id, length(bytes) FROM attachments ORDER BY id", NULL, error);
    while (rows_next(&rows) && (rows_int(&rows, 0) <= expired || taken < excess(size, share))) {
        *last = rows_int(&rows, 0);
        reason = *last <= expired ? "age" : "size";
        taken += rows_int(&rows, 1) + ROW_OVERHEAD_BYTES;
        count++;
    }
    *fields = fields_begin(retention, "drop_attachments", reason);
    json_add_number(fields, "count", (uint64_t)count);
    return !rows.failed;
}

/* The record goes first: a crash between the two files repeats it, and never loses it. */
static bool prune_attachments(const Retention *retention, AuditLog *audit_log, Database *state,
                              Error *error) {
    SCOPED(Buf) fields = {0};
    int64_t last = 0;
    if (!choose_attachments(retention, state, &last, &fields, error))
        return false;
    return last == 0 || (audit_log_append_own(audit_log, RETENTION_EVENT, &fields, error) &&
                         audit_log_commit(audit_log, false, error) &&
                         database_change(state, "DELETE FROM attachments WHERE id <= ?",
                                         VALUES(SQL_INT(last)), error) &&
                         database_change(state, "PRAGMA incremental_vacuum", NULL, error) &&
                         database_commit(state, error) && database_shrink_journal(state, error));
}

bool retention_step(Retention *retention, AuditLog *audit_log, Database *state, Error *error) {
    retention->unmeasured = 0;
    retention->unfinished = false;
    /* Without a milestone, records only count as younger than they are. */
    timeline_commit(state, audit_log->database,
                    retention->keep_ms ? MIN(retention->keep_ms / 16, MILESTONE_PAUSE_MS)
                                       : MILESTONE_PAUSE_MS,
                    IGNORE_ERROR);
    if (!retention->keep_ms && !retention->max_bytes)
        return true;
    /* Damage among the attachments must not let the log outgrow its limit. */
    bool attachments_done = log_signer_begin(&audit_log->log_signer, audit_log->database, error) &&
                            prune_attachments(retention, audit_log, state, error);
    if (!attachments_done) {
        database_rollback(state);
        audit_log_rollback(audit_log);
    }
    if (log_signer_begin(&audit_log->log_signer, audit_log->database, error) &&
        prune_records(retention, audit_log, state, error) &&
        audit_log_commit(audit_log, false, error))
        return attachments_done;
    retention->unfinished = false;
    audit_log_rollback(audit_log);
    return false;
}
