#include "auditd/query/reset.h"

#include "auditd/query/reader.h"
#include "auditd/store/audit_log.h"
#include "auditd/store/state.h"
#include "protocol/json/splice.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* The record goes first, so that no reset is missing from the log. */
static bool record_reset(const AuditSettings *audit, Error *error) {
    SCOPED(Buf) fields = {0};
    AuditLog audit_log;
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", "reset_state");
    bool done = audit_log_open(&audit_log, error);
    if (done && audit->has_key)
        log_signer_supply_key(&audit_log.log_signer, audit->key);
    done = done && audit_log_append_own(&audit_log, RETENTION_EVENT, &fields, error) &&
           audit_log_commit(&audit_log, true, error);
    audit_log_close(&audit_log);
    return done;
}

static bool check_absent(Error *error) {
    return (database_is_absent(&state_schema) &&
            database_is_absent(&(DatabaseSchema){.file = "state.db-wal"})) ||
           error_set(error, "to start without what state.db holds, first run `postern stop` and "
                            "move state.db* out of the store");
}

bool reset_state(const AuditOptions *options, Error *error) {
    SCOPED(StoreReader) reader = {0};
    if (!reader_open(&reader, options, error) || !reader_has_log(&reader, error) ||
        !check_absent(error))
        return false;
    AUTO_CLOSE int lock = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return error_errno(error, "cannot lock the store; run `postern stop` first");
    if (!check_absent(error) || !record_reset(&reader.audit, error))
        return false;
    AUTO(Database) *state = database_open(&state_schema, error);
    buf_puts(&reader.out,
             "The saved state is empty. Saved approvals and API keys must be made again, and each\n"
             "server's tools are pinned as they are when it next starts.\n");
    return state && reader_print(&reader, error);
}
