#include "auditd/store/audit_log.h"

#include "auditd/store/origins.h"
#include "protocol/base/clock.h"
#include "protocol/json/splice.h"

#define KEPT_LINE_BYTES MIB

bool audit_log_open(AuditLog *audit_log, Error *error) {
    *audit_log =
        (AuditLog){.database = database_open(&audit_log_schema, error), .indexer.behind = true};
    return audit_log->database;
}

void audit_log_close(AuditLog *audit_log) {
    /* SQLite leaves this to the last connection, which may be a console's, and cannot write. A copy
     * of audit.db alone would then lack the newest records, and verify all the same. */
    if (audit_log->database)
        database_script(audit_log->database, "PRAGMA wal_checkpoint", IGNORE_ERROR);
    database_free(steal(&audit_log->database));
    log_signer_clear(&audit_log->log_signer);
    block_clear(&audit_log->indexer.open);
    buf_clear(&audit_log->line);
    buf_clear(&audit_log->policy);
    counts_clear(&audit_log->counts);
}

void audit_log_rollback(AuditLog *audit_log) {
    database_rollback(audit_log->database);
    block_clear(&audit_log->indexer.open);
    audit_log->open_calls = OPEN_CALLS_UNKNOWN;
    counts_rollback(&audit_log->counts);
    head_clear(&audit_log->log_signer.head);
}

bool audit_log_commit(AuditLog *audit_log, bool keep, Error *error) {
    if (!log_signer_sign(&audit_log->log_signer, audit_log->database, keep, error) ||
        !database_commit(audit_log->database, error))
        return false;
    if (audit_log->open_calls == OPEN_CALLS_PERHAPS)
        audit_log->open_calls = OPEN_CALLS_UNKNOWN;
    counts_commit(&audit_log->counts);
    return true;
}

bool audit_log_remove_pruned(AuditLog *audit_log, Error *error) {
    /* A call can outlast its begin, and recovery needs that line to end it. */
    const char *keep_begins = "UPDATE open_calls SET pruned_line = (SELECT line FROM records"
                              " WHERE seq = open_calls.seq) WHERE seq <= ? AND pruned_line IS NULL";
    LIST_EACH (sql, LIST(keep_begins, "DELETE FROM records WHERE seq <= ?",
                         "DELETE FROM receipts WHERE seq <= ?",
                         "DELETE FROM checkpoints WHERE size <= ?"))
        if (!database_change(audit_log->database, sql,
                             VALUES(SQL_INT(audit_log->log_signer.head.pruned.size)), error))
            return false;
    return index_prune(audit_log->database, audit_log->log_signer.head.pruned.size + 1, error) &&
           database_script(audit_log->database, "PRAGMA incremental_vacuum", error);
}

bool audit_log_catch_up(AuditLog *audit_log, Error *error) {
    Database *database = audit_log->database;
    audit_log->indexer.behind = false; /* after a failure, until the next block is full */
    if (!database_migrate(database, error))
        return false;
    if (!audit_log->is_tidy)
        LIST_EACH (sql, audit_log_leftovers)
            database_script(database, sql, IGNORE_ERROR);
    audit_log->is_tidy = true;
    if (index_catch_up(&audit_log->indexer, database, error) && database_commit(database, error))
        return true;
    database_rollback(database);
    audit_log->indexer.behind = false;
    return false;
}

static Value text_or_null(const char *text) {
    return text[0] ? SQL_TEXT(text) : SQL_NULL;
}

static bool insert_record(AuditLog *audit_log, const Record *record, int64_t seq, Error *error) {
    const Message_record *message = &record->message;
    Buf scratch[FACETS] = {0};
    Value facets[FACETS];
    for (size_t i = 0; i < FACETS; i++)
        facets[i] = record_facet_value(&record->facets[i], &scratch[i]);
    buf_resize(&audit_log->line, 0);
    record_put_line(&audit_log->line, record, seq, audit_log->log_signer.head.latest.origin);
    Hash leaf = leaf_hash(buf_str(&audit_log->line));
    tree_add(&audit_log->log_signer.head.tree, leaf);
    bool inserted =
        index_insert(&audit_log->indexer, audit_log->database,
                     VALUES(SQL_INT(seq), SQL_INT(message->time), SQL_TEXT(message->event),
                            SQL_TEXT(record_user(message)), SQL_TEXT(message->workspace),
                            text_or_null(message->run), text_or_null(message->call_id),
                            facets[FACET_SERVER], facets[FACET_TOOL], facets[FACET_STATUS],
                            facets[FACET_EFFECT], facets[FACET_APPROVER], facets[FACET_DURATION],
                            SQL_INT(leaf_mark(&leaf)), SQL_STR(buf_str(&audit_log->line))),
                     record->targets, error);
    for (size_t i = 0; i < FACETS; i++)
        buf_clear(&scratch[i]);
    if (audit_log->line.cap > KEPT_LINE_BYTES)
        buf_clear(&audit_log->line);
    return inserted;
}

void audit_log_note_policy(AuditLog *audit_log, Str record) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) policy = {0};
    const Json *fields = record_parse(&doc, record, IGNORE_ERROR);
    if (!json_get(fields, "policy_sha256"))
        return;
    buf_putc(&policy, '{');
    LIST_EACH (name, LIST("policy_sha256", "policy_version"))
        json_add_raw(&policy, name, json_raw(json_get(fields, name)));
    buf_putc(&policy, '}');
    audit_log->heartbeat_is_due |= !str_equal(buf_str(&policy), buf_str(&audit_log->policy));
    buf_resize(&audit_log->policy, 0);
    buf_put(&audit_log->policy, buf_str(&policy));
}

static bool open_call(AuditLog *audit_log, uint64_t origin, const char *call_id, int64_t seq,
                      Error *error) {
    audit_log->open_calls = OPEN_CALLS_SOME;
    return database_change(audit_log->database,
                           "INSERT OR REPLACE INTO open_calls VALUES (?, ?, ?, NULL)",
                           VALUES(SQL_INT(origin), SQL_TEXT(call_id), SQL_INT(seq)), error);
}

static bool close_call(AuditLog *audit_log, uint64_t origin, const char *call_id, Error *error) {
    if (audit_log->open_calls == OPEN_CALLS_UNKNOWN) {
        int64_t any;
        if (!database_number(audit_log->database, "SELECT 1 FROM open_calls", NULL, &any, error))
            return false;
        audit_log->open_calls = any ? OPEN_CALLS_PERHAPS : OPEN_CALLS_NONE;
    }
    if (audit_log->open_calls == OPEN_CALLS_NONE)
        return true;
    audit_log->open_calls = OPEN_CALLS_PERHAPS;
    return database_change(audit_log->database,
                           "DELETE FROM open_calls WHERE origin = ? AND call_id = ?",
                           VALUES(SQL_INT(origin), SQL_TEXT(call_id)), error);
}

bool audit_log_append(AuditLog *audit_log, uint64_t origin, const Record *record, Error *error) {
    Database *database = audit_log->database;
    const Message_record *message = &record->message;
    if (!log_signer_begin(&audit_log->log_signer, database, error))
        return false;
    int64_t seq = audit_log->log_signer.head.tree.size + 1;
    if (!insert_record(audit_log, record, seq, error))
        return false;
    counts_note(&audit_log->counts, record);
    if (message->receipt.len > 0 &&
        !database_change(database, "INSERT OR FAIL INTO receipts VALUES (?, ?)",
                         VALUES(SQL_INT(seq), SQL_BLOB(message->receipt)), error))
        return false;
    if (streq(message->event, "config") && !message->workspace[0])
        audit_log_note_policy(audit_log, message->fields);
    if (streq(message->event, "call.begin"))
        return open_call(audit_log, origin, message->call_id, seq, error);
    return !streq(message->event, "call") || close_call(audit_log, origin, message->call_id, error);
}

bool audit_log_append_own(AuditLog *audit_log, const char *event, Buf *fields, Error *error) {
    buf_putc(fields, '}');
    Record record = {.message = {.time = clock_wall_ms(),
                                 .event = event,
                                 .user = "",
                                 .workspace = "",
                                 .run = "",
                                 .call_id = "",
                                 .fields = buf_str(fields)}};
    return record_index(&record, error) && audit_log_append(audit_log, 0, &record, error);
}

bool audit_log_commit_own(AuditLog *audit_log, const char *event, Buf *fields, bool keep,
                          Error *error) {
    if (audit_log_append_own(audit_log, event, fields, error) &&
        audit_log_commit(audit_log, keep, error))
        return true;
    audit_log_rollback(audit_log);
    return false;
}
