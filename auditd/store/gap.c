#include "auditd/store/gap.h"

#include "auditd/store/origins.h"
#include "protocol/ipc/health.h"
#include "protocol/json/splice.h"

static bool record_gap(AuditLog *audit_log, const char *reason, const char *message, Error *error) {
    SCOPED(Buf) fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "reason", reason);
    json_add_text(&fields, "message", message);
    return audit_log_append_own(audit_log, GAP_EVENT, &fields, error);
}

bool gap_record_loss(AuditLog *audit_log, const char *loss, Error *error) {
    return record_gap(audit_log, "store_lost", loss, error);
}

bool gap_hand_over(AuditLog *audit_log, Handover handover, Error *error) {
    Database *database = audit_log->database;
    uint64_t marked;
    if ((handover.to && !log_signer_begin(&audit_log->log_signer, database, error)) ||
        !origin_load(database, GAP_MARK_ORIGIN, &marked, error))
        return false;
    if (marked && marked != handover.from &&
        !record_gap(audit_log, "unfinished",
                    "Postern was killed, or gave up at a stop, before its last records were stored",
                    error))
        return false;
    if (marked == handover.to)
        return true;
    return handover.to ? origin_save(database, GAP_MARK_ORIGIN, handover.to, error)
                       : database_change(database, "DELETE FROM origins WHERE origin = ?",
                                         VALUES(SQL_INT(GAP_MARK_ORIGIN)), error);
}

void gap_mark(AuditLog *audit_log, uint64_t supervisor) {
    Error ignored;
    if (!database_change(audit_log->database, "INSERT OR IGNORE INTO origins VALUES (?, ?)",
                         VALUES(SQL_INT(GAP_MARK_ORIGIN), SQL_INT(supervisor)), &ignored) ||
        !database_commit(audit_log->database, &ignored))
        database_rollback(audit_log->database);
}
