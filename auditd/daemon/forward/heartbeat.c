#include "auditd/daemon/forward/heartbeat.h"

#include "protocol/json/splice.h"

/* An auditd that was started again has not seen the supervisor's record go by. */
static void recall_policy(AuditLog *audit_log) {
    Error ignored;
    SCOPED(Rows)
    row = database_query(audit_log->database,
                         "SELECT line FROM records WHERE event = 'config' AND workspace = ''"
                         " AND instr(line, '\"policy_sha256\":') ORDER BY seq DESC LIMIT 1",
                         NULL, &ignored);
    if (rows_next(&row))
        audit_log_note_policy(audit_log, rows_bytes(&row, 0));
}

bool heartbeat_record(AuditLog *audit_log, const char *store_folder, uint64_t every_ms,
                      Error *error) {
    SCOPED(Buf) fields = {0};
    AUTO_FREE char *state_dir = path_parent(store_folder);
    if (audit_log->policy.len == 0)
        recall_policy(audit_log);
    audit_log->heartbeat_is_due = false;
    buf_putc(&fields, '{');
    json_add_number(&fields, "every_ms", every_ms);
    json_add_text(&fields, "state_dir", state_dir);
    json_add_text(&fields, "version", POSTERN_VERSION);
    if (audit_log->policy.len > 0)
        json_add_spliced(&fields, json_inside(buf_str(&audit_log->policy)));
    return audit_log_commit_own(audit_log, HEARTBEAT_EVENT, &fields, true, error);
}
