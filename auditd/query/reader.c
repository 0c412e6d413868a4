#include "auditd/query/reader.h"

#include "auditd/db/schema.h"
#include "auditd/query/confinement.h"
#include "auditd/query/progress.h"
#include "auditd/query/writer.h"
#include "auditd/search/search.h"
#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/ipc/control.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE_BYTES (256 * KIB)
#define PAGE_RECORDS 4096

static bool open_log(StoreReader *reader, Error *error) {
    if (database_open_to_read(&audit_log_schema, &reader->audit_log, error))
        return true;
    if (error->code == ERROR_DAMAGED)
        error_set(error, "%s, so no record can be read. " DAMAGE_REMEDY, error->text);
    return error_prefix(error, "%s/" STATE_STORE, reader->state_dir);
}

static RepairResult have_log_recovered(StoreReader *reader, const char *config_flag, Error *error) {
    RepairResult result = writer_ask(REPAIR_RECOVER, reader->state_dir, config_flag, NULL, error);
    if (result == REPAIR_DONE && error->text[0])
        reader_remark(error->text, "");
    if (result == REPAIR_BEHIND) {
        reader->warning = *error;
        reader->behind = true;
    }
    return result;
}

bool reader_open(StoreReader *reader, const AuditOptions *options, Error *error) {
    if (reader->confined)
        return open_log(reader, error);
    if (!reader->state_dir && !(reader->state_dir = state_dir_choose(options->state_dir, error)))
        return false;
    const char *state_dir = reader->state_dir;
    AUTO_FREE char *log_path = store_log_path(state_dir, options->read_only);
    const char *log_name = strrchr(log_path, '/') + 1;
    AUTO_FREE char *path = str_dup((Str){log_path, MAX((size_t)(log_name - log_path) - 1, 1)});
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (folder < 0 && errno == EACCES && state_is_system(state_dir))
        return error_set(error, ONLY_AUDITORS);
    if (folder < 0 || fstat(folder, &status) < 0)
        return errno == ENOENT || error_errno(error, "cannot open %s", path);
    reader->behind = !options->read_only && !control_flush(state_dir, &reader->warning);
    if (faccessat(folder, log_name, F_OK, 0) < 0 && errno == ENOENT)
        return true;

    /* An auditor of the system service can read the log, and nothing else of the store. */
    bool auditor = geteuid() != 0 && geteuid() != status.st_uid;
    RepairResult result = auditor || options->read_only
                              ? REPAIR_DONE
                              : have_log_recovered(reader, options->config, error);
    if (result == REPAIR_FAILED || result == REPAIR_NO_LOG)
        return result == REPAIR_NO_LOG;

    /* The service user wrote these files, so root reads them with no more rights than that. */
    ChildStart start = {geteuid() == 0 ? status.st_uid : geteuid(), status.st_gid, path};
    reader->confined = query_confine_to_store(&start, log_name, options->read_only, error);
    reader->damage.may_salvage = true;
    if (!reader->confined || !open_log(reader, error))
        return false;
    if (!auditor)
        state_open_to_read(reader->audit_log, &reader->state, &reader->state_problem);
    return true;
}

bool reader_pruned_notice(Database *audit_log, const Query *query, Error *notice, Error *error) {
    notice->text[0] = '\0';
    if (!audit_log)
        return true;
    SCOPED(Rows)
    row = database_query(
        audit_log, "SELECT pruned, pruned_until FROM head WHERE pruned > ? AND pruned_until >= ?",
        VALUES(SQL_INT(query->after), SQL_INT(query->has_since ? query->since : INT64_MIN)), error);
    if (rows_next(&row))
        error_set(notice, "retention has pruned records 1 to %lld, up to %s",
                  (long long)rows_int(&row, 0), timestamp_format((uint64_t)rows_int(&row, 1)).text);
    return !row.failed;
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
    return reader->audit_log || error_set(error, NOTHING_RECORDED, reader->state_dir);
}

bool reader_is_current(const StoreReader *reader, Error *error) {
    if (reader->flaw.text[0])
        return error_set(error, "%s", reader->flaw.text);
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
    if (!reader_pruned_notice(reader->audit_log, &query, &notice, error))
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
