#include "auditd/daemon/examine.h"

#include "auditd/daemon/offline.h"
#include "auditd/store/audit_log.h"
#include "auditd/store/health.h"
#include "auditd/store/state.h"
#include "protocol/ipc/link.h"
#include "protocol/ipc/places.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* With less, not even a start is recorded. */
#define MIN_FREE_BYTES (256 * KIB)

static bool check_room(const char *folder, Error *error) {
    struct statvfs disk;
    if (statvfs(folder, &disk) < 0 || disk.f_blocks == 0 ||
        disk.f_bavail * disk.f_frsize >= MIN_FREE_BYTES)
        return true;
    errno = ENOSPC;
    return error_errno(error, "%s", folder);
}

static bool check_pages(Database *database, const DatabaseSchema *schema, Error *error) {
    if (!database)
        return true;
    SCOPED(Rows) row = database_query(database, "PRAGMA quick_check(1)", NULL, error);
    return rows_next(&row) && (streq(rows_text(&row, 0), "ok") ||
                               error_set_code(error, schema->damaged, "%s: %s", schema->file,
                                              sqlite3_errstr(SQLITE_CORRUPT)));
}

/* As the next auditd would. A log that has not begun would be begun by that, and takes any key. */
static bool check_log_signer(Database *audit_log, const AuditSettings *audit, Error *error) {
    int64_t begun = 0;
    LogSigner log_signer = {0};
    if (audit_log && !database_number(audit_log, "SELECT count(*) FROM head", NULL, &begun, error))
        return false;
    if (audit->has_key)
        log_signer_supply_key(&log_signer, audit->key);
    bool fits = !begun || log_signer_begin(&log_signer, audit_log, error);
    log_signer_clear(&log_signer);
    return fits;
}

/* `audit` is NULL to leave the key alone. */
static void examine_files(const AuditSettings *audit, bool as_writer) {
    AUTO(Database) *audit_log = NULL;
    AUTO(Database) *state = NULL;
    Error error;
    if (as_writer && access(STORE_LOG, W_OK) < 0 && errno != ENOENT) {
        error_errno(&error, "cannot write " STORE_LOG);
        health_report_failure(CHECK_COMMIT, &error);
    } else if (!database_open_to_read(&audit_log_schema, &audit_log, &error) ||
               (as_writer && !state_open_to_read(audit_log, &state, &error)) ||
               (as_writer && audit && !check_log_signer(audit_log, audit, &error))) {
        health_report_failure(CHECK_COMMIT, &error);
    } else if (!check_pages(audit_log, &audit_log_schema, &error) ||
               !check_pages(state, &state_schema, &error)) {
        health_report_failure(CHECK_RETENTION, &error);
    }
}

int examine_main(bool with_key) {
    Error error;
    AuditSettings audit = {0};
    struct stat status;
    AUTO_FREE char *state_dir = state_dir_choose(NULL, &error);
    if (!state_dir)
        return EXIT_FAILURE;
    AUTO_FREE char *folder = path_join(state_dir, STATE_STORE);
    AUTO(Link) *link = link_new(STDOUT_FILENO, ROLE_AUDITD, ROLE_CLI, NULL);
    if (!check_room(state_dir, &error)) {
        health_report_failure(CHECK_COMMIT, &error);
    } else if (stat(folder, &status) == 0) {
        offline_find_key(&audit, NULL);
        if (!offline_confine(folder, &status, &error))
            return EXIT_FAILURE;
        examine_files(with_key ? &audit : NULL, geteuid() == status.st_uid);
    } else if (errno != ENOENT) {
        return EXIT_FAILURE;
    }
    Health health = health_current();
    Message message = health_message(&health);
    return link_send_message(link, &message) ? EXIT_SUCCESS : EXIT_FAILURE;
}
