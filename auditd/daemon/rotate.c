#include "auditd/daemon/rotate.h"

#include "auditd/store/rotation.h"
#include "protocol/base/file.h"

#include <unistd.h>

#define WAIT_TRIES 1500
#define WAIT_PAUSE_US 20000
#define HOW_TO_SUPPLY                                                                              \
    "the log's key comes from audit.signingKey. Make another, run `postern stop` and `postern "    \
    "audit key --rotate --key FILE`, and then put the new one in audit.signingKey"

bool rotate_read_key(const char *path, uint8_t secret[ED25519_KEY_BYTES], Error *error) {
    SCOPED(Buf) pem = {0};
    return file_read(path, 64 * KIB, &pem, error) &&
           (pem_read(buf_text(&pem), PEM_PRIVATE, secret) ||
            error_set(error,
                      "%s does not hold an unencrypted Ed25519 key, as `openssl genpkey -algorithm "
                      "ed25519` prints it",
                      path));
}

bool rotate_while_stopped(const AuditSettings *audit, const uint8_t *given, Error *error) {
    AuditLog audit_log;
    if (audit->has_key && !given)
        return error_set(error, HOW_TO_SUPPLY);
    bool done = audit_log_open(&audit_log, error);
    if (done && audit->has_key)
        log_signer_supply_key(&audit_log.log_signer, audit->key);
    done = done && log_signer_begin(&audit_log.log_signer, audit_log.database, error) &&
           (given ? rotation_commit(&audit_log, signer_new(given), error)
                  : rotation_offer(error) && rotation_take(&audit_log, error));
    audit_log_close(&audit_log);
    if (done && given)
        unlink(SIGNING_KEY_FILE);
    return done;
}

static bool read_key(PublicKey *key, Error *error) {
    AUTO(Database) *audit_log = NULL;
    SCOPED(Head) head = {0};
    if (!database_open_to_read(&audit_log_schema, &audit_log, error) ||
        !head_load(&head, audit_log, error))
        return false;
    *key = head.key;
    return head.found || error_set(error, "the log has no checkpoint");
}

bool rotate_while_running(const uint8_t *given, Error *error) {
    PublicKey before, after;
    if (given)
        return error_set(error, "with --key, first run `postern stop`");
    if (!read_key(&before, error))
        return false;
    Signer *stored = signer_load(SIGNING_KEY_FILE, IGNORE_ERROR);
    bool is_stored = stored && key_equal(signer_key(stored), &before);
    signer_free(stored);
    if (!is_stored)
        return error_set(error, HOW_TO_SUPPLY);
    if (!rotation_offer(error))
        return false;
    for (int tries = 0; tries < WAIT_TRIES && rotation_is_offered(); tries++)
        usleep(WAIT_PAUSE_US);
    if (rotation_is_offered())
        return error_set(error,
                         "auditd has not taken the new key yet, and will once it can record; "
                         "see `postern status`");
    return read_key(&after, error) &&
           (!key_equal(&before, &after) || error_set(error, HOW_TO_SUPPLY));
}
