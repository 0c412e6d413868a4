#include "auditd/store/rotation.h"

#include "protocol/json/splice.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define DRAFT_KEY_FILE NEXT_KEY_FILE ".new"

static bool record_voucher(AuditLog *audit_log, const Signer *next, Error *error) {
    const LogSigner *log_signer = &audit_log->log_signer;
    const Head *head = &log_signer->head;
    SCOPED(Buf) fields = {0};
    SCOPED(Buf) voucher = {0};
    AUTO_FREE char *origin = voucher_origin(head->latest.origin, signer_key(next));
    checkpoint_sign(&voucher, log_signer->signer, origin, &head->tree);
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", "rotate");
    json_add_text(&fields, "key", key_format(signer_key(next)).text);
    json_add_text(&fields, "previous", key_format(&head->key).text);
    json_add_string(&fields, "voucher", buf_str(&voucher));
    return audit_log_append_own(audit_log, KEY_EVENT, &fields, error);
}

bool rotation_commit(AuditLog *audit_log, Signer *next, Error *error) {
    LogSigner *log_signer = &audit_log->log_signer;
    Signer *old = NULL;
    bool done = log_signer_begin(log_signer, audit_log->database, error) &&
                (!key_equal(signer_key(next), &log_signer->head.key) ||
                 error_set(error, "that is the log's key already")) &&
                record_voucher(audit_log, next, error) &&
                log_signer_sign_anew(log_signer, audit_log->database, next, error);
    if (done) {
        old = log_signer->signer;
        log_signer->signer = next;
        if (!(done = audit_log_commit(audit_log, true, error)))
            log_signer->signer = old;
    }
    if (!done)
        audit_log_rollback(audit_log);
    signer_free(done ? old : next);
    return done;
}

bool rotation_is_offered(void) {
    return access(NEXT_KEY_FILE, F_OK) == 0;
}

bool rotation_offer(Error *error) {
    if (rotation_is_offered())
        return true;
    Signer *made = signer_make(DRAFT_KEY_FILE, error);
    bool offered = made && (renameat2(AT_FDCWD, DRAFT_KEY_FILE, AT_FDCWD, NEXT_KEY_FILE,
                                      RENAME_NOREPLACE) == 0 ||
                            errno == EEXIST || error_errno(error, "cannot write " NEXT_KEY_FILE));
    signer_free(made);
    return offered;
}

bool rotation_take(AuditLog *audit_log, Error *error) {
    LogSigner *log_signer = &audit_log->log_signer;
    if (!log_signer_begin(log_signer, audit_log->database, error))
        return false;
    Signer *next = log_signer->supplied ? NULL : signer_load(NEXT_KEY_FILE, error);
    if (!next) {
        unlink(NEXT_KEY_FILE);
        return log_signer->supplied ? error_set(error, "the key comes from audit.signingKey")
                                    : false;
    }
    /* The file's name must outlast a power cut before the log depends on it. */
    bool is_new = !key_equal(signer_key(next), &log_signer->head.key);
    if (!is_new || !key_files_sync(error)) {
        signer_free(next);
        return !is_new && key_files_advance(error);
    }
    return rotation_commit(audit_log, next, error) && key_files_advance(error);
}
