#include "auditd/query/reader.h"

#include "auditd/proof/head.h"
#include "auditd/query/progress.h"
#include "auditd/search/search.h"
#include "auditd/store/confinement.h"
#include "auditd/store/write_queue.h"
#include "protocol/base/file.h"
#include "protocol/config/audit.h"
#include "protocol/ipc/control.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE_BYTES (256 * KIB)
#define PAGE_RECORDS 4096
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

void reader_find_key(AuditSettings *audit, const AuditOptions *options) {
    Error ignored;
    AUTO_FREE char *path = config_path_choose(options->config, &ignored);
    AUTO_FREE char *home = home_choose(&ignored);
    AUTO(ConfigFile) *file = path && home ? config_file_load(path, true, &ignored) : NULL;
    AUTO(Config) *config = file ? config_new(file, "", home, &ignored) : NULL;
    if (!config ||
        !audit_settings_read(audit, config, &(Variables){(List)environ, "", home}, &ignored))
        audit->has_key = false;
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

static bool end_open_calls(Database *audit_log, const AuditSettings *audit, Error *error) {
    int64_t open_calls;
    uint64_t marked;
    if (!database_number(audit_log, "SELECT count(*) FROM open_calls", NULL, &open_calls, error) ||
        !origin_load(audit_log, GAP_MARK_ORIGIN, &marked, error))
        return false;
    if (open_calls == 0 && !marked)
        return true;
    if (write_recovery(audit, error))
        return true;
    /* A copy of a log can be read without its key. */
    if (open_calls == 0)
        reader_remark(
            "Postern was killed, or gave up at a stop, so the log may have a gap at its end", "");
    return open_calls == 0;
}

/* The calls that a bad state.db keeps open are ended once it is mended. No record is missing. */
static void recover(StoreReader *reader) {
    Error error;
    if (end_open_calls(reader->audit_log, &reader->audit, &error))
        return;
    error_prefix(&error, "cannot end the calls left by a crash");
    if (reader->state_problem.text[0] || strstr(error.text, state_schema.file)) {
        reader_remark(error.text, "");
        return;
    }
    reader->warning = error;
    reader->behind = true;
}

/* auditd gives the file its tables before it makes state.db, so a bare one has lost them. */
static bool open_log(StoreReader *reader, bool abandoned, Error *error) {
    if (!database_open_to_read(&audit_log_schema, &reader->audit_log, error)) {
        Error cause = *error;
        if (strstr(cause.text, sqlite3_errstr(SQLITE_CORRUPT)) ||
            strstr(cause.text, sqlite3_errstr(SQLITE_NOTADB)))
            error_set(error, "%s, so no record can be read. " DAMAGE_REMEDY, cause.text);
        return false;
    }
    if (reader->audit_log || !abandoned || access(audit_log_schema.file, F_OK) < 0 ||
        database_is_absent(&state_schema))
        return true;
    return error_set(error, STORE_LOG " is empty, so no record can be read. " DAMAGE_REMEDY);
}

bool reader_open(StoreReader *reader, const AuditOptions *options, Error *error) {
    if (!reader->state_dir && !(reader->state_dir = state_dir_choose(options->state_dir, error)))
        return false;
    const char *state_dir = reader->state_dir;
    AUTO_FREE char *path = xprintf("%s/" STATE_STORE, state_dir);
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (folder < 0 && errno == EACCES && state_is_system(state_dir))
        return error_set(error, ONLY_AUDITORS);
    if (folder < 0 || fstat(folder, &status) < 0)
        return errno == ENOENT || error_errno(error, "cannot open %s", path);
    reader_find_key(&reader->audit, options);

    /* An auditor of the system service can read the log, and nothing else of the store. */
    bool auditor = geteuid() != 0 && geteuid() != status.st_uid;
    bool abandoned = !auditor && lock_if_abandoned(state_dir, folder);
    reader->behind = !abandoned && !control_flush(state_dir, &reader->warning);

    /* The service user wrote these files, so root reads them with no more rights than that. */
    ChildStart start = {geteuid() == 0 ? status.st_uid : geteuid(), status.st_gid, path};
    if (!auditd_confine(&start, error))
        return false;
    reader->confined = true;
    signal(SIGPIPE, SIG_DFL);
    reader->damage.may_salvage = true;
    if (!open_log(reader, abandoned, error))
        return error_prefix(error, "%s", path);
    if (!auditor)
        state_open_to_read(reader->audit_log, &reader->state, &reader->state_problem);
    if (abandoned && reader->audit_log)
        recover(reader);
    return true;
}

bool reader_report_damage(StoreReader *reader) {
    SCOPED(Buf) text = {0};
    if (reader->damage.found && reader->damage_told != reader->damage.changes) {
        damage_describe(&reader->damage, &text);
        reader_remark(buf_text(&text), DAMAGE_REMEDY ".\n");
        reader->damage_told = reader->damage.changes;
    }
    return !reader->damage.found;
}

bool reader_has_log(const StoreReader *reader, Error *error) {
    return reader->audit_log ||
           error_set(error, "nothing has been recorded in %s", reader->state_dir);
}

bool reader_is_current(const StoreReader *reader, Error *error) {
    return !reader->behind ||
           error_set(error, "recent records may be missing: %s", reader->warning.text);
}

void reader_close(StoreReader *reader) {
    damage_clear(&reader->damage);
    database_free(reader->audit_log);
    database_free(reader->state);
    buf_clear(&reader->out);
    free(reader->state_dir);
}

void reader_remark(const char *text, const char *advice) {
    SCOPED(Buf) line = {0};
    buf_puts(&line, "postern audit: ");
    buf_put_visible(&line, str(text));
    buf_printf(&line, "\n%s", advice);
    fd_write_all(STDERR_FILENO, buf_str(&line), IGNORE_ERROR);
}

/* Retention goes on while the output waits, and may take records after `seq` before their turn. */
static bool remark_if_overtaken(StoreReader *reader, Query query, int64_t seq, Error *error) {
    Error notice;
    int64_t pruned, before = reader->pruned;
    if (!database_number(reader->audit_log, "SELECT pruned FROM head", NULL, &pruned, error))
        return scan_tolerate(reader->audit_log, &reader->damage, error);
    reader->pruned = pruned;
    query.after = query.sort == SORT_OLDEST ? seq : query.after;
    bool overtaken = reader->has_read && pruned != before;
    reader->has_read = true;
    if (!overtaken)
        return true;
    if (!head_pruned_notice(reader->audit_log, &query, &notice, error))
        return false;
    if (notice.text[0])
        reader_remark(notice.text, "Some of them had not been read yet, and are left out.\n");
    return true;
}

bool reader_print(StoreReader *reader, Error *error) {
    bool printed = fd_write_all(STDOUT_FILENO, buf_str(&reader->out), error);
    buf_resize(&reader->out, 0);
    return printed;
}

bool reader_each(StoreReader *reader, const Query *query, LineVisit *visit, void *context,
                 Error *error) {
    if (!reader->audit_log)
        return true;
    if (!remark_if_overtaken(reader, *query, query->after, error))
        return false;
    Query tolerant = *query;
    tolerant.damage = &reader->damage;
    AUTO(Search) *search = search_new(reader->audit_log, &tolerant, error);
    Found found;
    bool done = search;
    for (uint64_t count = 1; done && (done = search_next(search, &found, error)) && found.seq;
         count++) {
        done = visit(context, found.line, error) ||
               error_prefix(error, "record %lld", (long long)found.seq);
        if (done && (reader->out.len >= PAGE_BYTES || count % PAGE_RECORDS == 0)) {
            search_pause(search);
            done = reader_print(reader, error) &&
                   remark_if_overtaken(reader, *query, found.seq, error);
            progress_show("Reading", count, search_progress(search));
        }
    }
    progress_end();
    reader->last_seen = search ? search_last(search) : 0;
    return done && reader_print(reader, error);
}

bool reader_first(StoreReader *reader, const Query *query, char **line, Error *error) {
    Query tolerant = *query;
    Found found;
    tolerant.damage = &reader->damage;
    AUTO(Search) *search = search_new(reader->audit_log, &tolerant, error);
    if (!search || !search_next(search, &found, error))
        return false;
    *line = found.seq ? str_dup(found.line) : NULL;
    return true;
}
