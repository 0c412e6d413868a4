#include "auditd/store/recovery.h"

#include "auditd/store/state.h"
#include "protocol/base/clock.h"
#include "protocol/json/splice.h"

#define DOUBT_KEEP_MS ((uint64_t)3600 * 1000)

/* The call may have been sent at any time after its begin, so it counts as sent. */
static void put_fields(Buf *out, const Json *begin) {
    SCOPED(Strings) replaced = {0};
    strings_add_all(&replaced, record_common_fields);
    strings_add_all(&replaced, LIST("host", "result", "recovered"));
    buf_putc(out, '{');
    json_add_members(out, begin, strings_list(&replaced));
    json_add_raw(out, "result",
                 str("{\"status\":\"unknown\",\"sent\":true,\"output_summary\":\"Postern stopped "
                     "before it learnt the outcome. Side effects may have happened.\"}"));
    json_add_bool(out, "recovered", true);
    buf_putc(out, '}');
}

static bool end_call(AuditLog *audit_log, Database *state, uint64_t origin, int64_t seq,
                     Error *error) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) fields = {0};
    AUTO_FREE char *user = NULL, *workspace = NULL, *run = NULL, *call_id = NULL, *hash = NULL;
    AUTO_FREE char *caller = NULL;
    {
        SCOPED(Rows)
        row = database_query(audit_log->database,
                             "SELECT coalesce(line, pruned_line) FROM open_calls"
                             " LEFT JOIN records USING (seq) WHERE origin = ? AND seq = ?",
                             VALUES(SQL_INT(origin), SQL_INT(seq)), error);
        if (!rows_next(&row))
            return !row.failed;
        const Json *begin = record_parse(&doc, rows_bytes(&row, 0), IGNORE_ERROR);
        if (!begin)
            return true; /* only an edit from outside removes a begin */
        caller = json_get(begin, "account") ? record_text(begin, "user") : NULL;
        user = record_text(begin, caller ? "account" : "user");
        workspace = record_text(begin, "workspace");
        run = record_text(begin, "session_id");
        call_id = record_text(begin, "call_id");
        hash = json_cstring(json_get(begin, "call_hash"));
        put_fields(&fields, begin);
    }
    Record end = {.message = {.time = clock_wall_ms(),
                              .event = "call",
                              .caller = caller,
                              .user = user,
                              .workspace = workspace,
                              .run = run,
                              .call_id = call_id,
                              .fields = buf_str(&fields)}};
    const Message_state_write doubt = {.space = SPACE_DOUBT,
                                       .user = user,
                                       .workspace = workspace,
                                       .key = hash,
                                       .value = str(call_id),
                                       .keep_ms = DOUBT_KEEP_MS};
    /* A begin with as many values as a record may have must still get its end. */
    if (!record_index(&end, error)) {
        buf_resize(&fields, 0);
        put_fields(&fields, NULL);
        end.message.fields = buf_str(&fields);
    }
    return record_index(&end, error) && audit_log_append(audit_log, origin, &end, error) &&
           (!hash || state_write(state, &doubt, error));
}

bool recover_calls(AuditLog *audit_log, Database *state, const Origins *living, Error *error) {
    /* The rows are sorted before the first is returned, so the table may change meanwhile. */
    SCOPED(Rows)
    open = database_query(audit_log->database, "SELECT origin, seq FROM open_calls ORDER BY seq",
                          NULL, error);
    while (rows_next(&open)) {
        uint64_t origin = (uint64_t)rows_int(&open, 0);
        if (!origins_have(living, origin) &&
            !end_call(audit_log, state, origin, rows_int(&open, 1), error))
            return false;
    }
    return !open.failed && origins_keep_only(audit_log->database, living, error) &&
           origins_keep_only(state, living, error);
}
