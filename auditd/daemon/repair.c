#include "auditd/daemon/repair.h"

#include "auditd/daemon/offline.h"
#include "auditd/daemon/rotate.h"
#include "auditd/search/damage.h"
#include "auditd/store/write_queue.h"
#include "protocol/base/file.h"
#include "protocol/ipc/control.h"
#include "protocol/json/splice.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define LOCK_TRIES 250
#define LOCK_PAUSE_US 20000

static bool supervisor_may_run(const char *state_dir) {
    Error error;
    AUTO(Link) *link = control_connect(state_dir, "", &error);
    return link || !control_is_absent(&error);
}

/*
 * True, with the lock held, if all of Postern is down. The lock comes first: while it is held no
 * call can begin, so with no supervisor after that, every open call's broker is dead. An auditd
 * with no supervisor is finishing, and is waited for.
 */
static bool lock_if_abandoned(const char *state_dir, int folder) {
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        bool locked = flock(folder, LOCK_EX | LOCK_NB) == 0;
        if (supervisor_may_run(state_dir))
            break;
        if (locked)
            return true;
        usleep(LOCK_PAUSE_US);
    }
    flock(folder, LOCK_UN);
    return false;
}

static bool write_recovery(const AuditSettings *audit, Error *error) {
    SCOPED(WriteQueue) write_queue = {0};
    if (!write_queue_open(&write_queue, error))
        return false;
    if (audit->has_key)
        log_signer_supply_key(&write_queue.audit_log.log_signer, audit->key);
    write_queue_add_handover(&write_queue, (Handover){0});
    write_queue_add_recovery(&write_queue, (Origins){0});
    return write_queue_commit(&write_queue, error);
}

/* The calls that a bad state.db keeps open are ended once it is mended. No record is missing. */
static RepairResult recover(Database *audit_log, const AuditSettings *audit, bool state_is_bad,
                            Error *words) {
    int64_t open_calls;
    uint64_t marked;
    Error error;
    if (database_number(audit_log, "SELECT count(*) FROM open_calls", NULL, &open_calls, &error) &&
        origin_load(audit_log, GAP_MARK_ORIGIN, &marked, &error)) {
        if ((open_calls == 0 && !marked) || write_recovery(audit, &error))
            return REPAIR_DONE;
        if (open_calls == 0) { /* a copy of a log can be read without its key */
            error_set(words, "Postern was killed, or gave up at a stop, so the log may have a gap "
                             "at its end");
            return REPAIR_DONE;
        }
    }
    error_set(words, "cannot end the calls left by a crash: %s", error.text);
    return state_is_bad || error.code == ERROR_STATE_DAMAGED ? REPAIR_DONE : REPAIR_BEHIND;
}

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

static bool reset_state(int folder, const AuditSettings *audit, Error *error) {
    if (!check_absent(error))
        return false;
    if (flock(folder, LOCK_EX | LOCK_NB) < 0)
        return error_errno(error, "cannot lock the store; run `postern stop` first");
    if (!check_absent(error) || !record_reset(audit, error))
        return false;
    AUTO(Database) *state = database_open(&state_schema, error);
    return state;
}

/* auditd gives the file its tables before it makes state.db, so a bare one has lost them. */
static bool check_never_written(const char *path, Error *error) {
    return access(STORE_LOG, F_OK) < 0 || database_is_absent(&state_schema) ||
           error_set(error, "%s: " STORE_LOG " is empty, so no record can be read. " DAMAGE_REMEDY,
                     path);
}

static RepairResult repair(const char *request, const char *state_dir, const char *config_flag,
                           const char *key_file, Error *words) {
    const bool reset = streq(request, REPAIR_RESET_STATE), rotate = streq(request, REPAIR_ROTATE);
    uint8_t next_key[ED25519_KEY_BYTES];
    AUTO_FREE char *path = path_join(state_dir, STATE_STORE);
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AuditSettings audit = {0};
    struct stat owner;
    if (folder < 0 || fstat(folder, &owner) < 0) {
        error_errno(words, "cannot open %s", path);
        return errno == ENOENT ? REPAIR_NO_LOG : REPAIR_FAILED;
    }
    bool abandoned = lock_if_abandoned(state_dir, folder);
    if (abandoned || reset)
        offline_find_key(&audit, config_flag);
    if ((key_file && !rotate_read_key(key_file, next_key, words)) ||
        !offline_confine(path, &owner, words))
        return REPAIR_FAILED;

    AUTO(Database) *audit_log = NULL;
    AUTO(Database) *state = NULL;
    /* A reader meets this failure for itself. */
    if (!database_open_to_read(&audit_log_schema, &audit_log,
                               reset || rotate ? words : IGNORE_ERROR))
        return reset || rotate ? REPAIR_FAILED : REPAIR_DONE;
    if (!audit_log)
        return !abandoned || check_never_written(path, words) ? REPAIR_NO_LOG : REPAIR_FAILED;
    if (reset)
        return reset_state(folder, &audit, words) ? REPAIR_DONE : REPAIR_FAILED;
    if (rotate) {
        const uint8_t *given = key_file ? next_key : NULL;
        database_free(steal(&audit_log));
        if (!(abandoned ? rotate_while_stopped(&audit, given, words)
                        : rotate_while_running(given, words)))
            return REPAIR_FAILED;
        words->text[0] = '\0';
        return REPAIR_DONE;
    }
    bool state_is_bad = !state_open_to_read(audit_log, &state, IGNORE_ERROR);
    return abandoned ? recover(audit_log, &audit, state_is_bad, words) : REPAIR_DONE;
}

RepairResult repair_main(const char *request, const char *state_dir, const char *config_flag,
                         const char *key_file) {
    Error words = {0};
    RepairResult result = repair(request, state_dir, config_flag, key_file, &words);
    fd_write_all(STDOUT_FILENO, str(words.text), IGNORE_ERROR);
    return result;
}
