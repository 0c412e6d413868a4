#include "auditd/reader.h"

#include "auditd/confinement.h"
#include "auditd/ledger.h"
#include "protocol/ipc/control.h"
#include "protocol/runtime/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE_BYTES (256 * KIB)
#define LOCK_TRIES 250
#define LOCK_PAUSE_US 20000

static bool supervisor_may_run(const char *state_dir) {
    AUTO(Link) *link = control_connect(state_dir, "", &(Error){0});
    return link || (errno != ENOENT && errno != ECONNREFUSED);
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

static bool end_open_calls(Database *trail, Error *error) {
    SCOPED(Ledger) ledger = {0};
    int64_t open_calls;
    if (!database_number(trail, "SELECT count(*) FROM open_calls", NULL, &open_calls, error))
        return false;
    if (open_calls == 0)
        return true;
    if (!ledger_open(&ledger, error))
        return false;
    ledger_add_recovery(&ledger, (Origins){0});
    return ledger_commit(&ledger, error);
}

bool reader_open(Reader *reader, const char *state_dir, Error *error) {
    AUTO_FREE char *path = xprintf("%s/" STATE_STORE, state_dir);
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (folder < 0 || fstat(folder, &status) < 0)
        return errno == ENOENT || error_errno(error, "cannot open %s", path);
    bool abandoned = lock_if_abandoned(state_dir, folder);
    reader->behind = !abandoned && !control_flush(state_dir, &reader->warning);

    /* The service user wrote these files, so root reads them with no more rights than that. */
    ChildStart start = {geteuid() == 0 ? status.st_uid : geteuid(), status.st_gid, path};
    if (!auditd_confine(&start, error))
        return false;
    signal(SIGPIPE, SIG_DFL);
    if (!database_open_to_read(&trail_schema, &reader->trail, error) ||
        !database_open_to_read(&state_schema, &reader->state, error))
        return error_prefix(error, "%s", path);
    if (abandoned && reader->trail && !end_open_calls(reader->trail, &reader->warning))
        reader->behind = !error_prefix(&reader->warning, "cannot end the calls left by a crash");
    return true;
}

void reader_close(Reader *reader) {
    database_free(reader->trail);
    database_free(reader->state);
    strings_clear(&reader->queries);
    buf_clear(&reader->out);
}

bool reader_print(Reader *reader, Error *error) {
    bool printed = fd_write_all(STDOUT_FILENO, buf_str(&reader->out), error);
    buf_resize(&reader->out, 0);
    return printed;
}

static const char *make_query(Reader *reader, const Filter *filters, size_t count) {
    Buf sql = {0};
    buf_puts(&sql, "SELECT seq, line FROM records WHERE seq > ? AND seq <= ?");
    for (size_t i = 0; i < count; i++)
        buf_printf(&sql, " AND %s", filters[i].condition);
    buf_puts(&sql, " ORDER BY seq");
    strings_add_owned(&reader->queries, buf_take(&sql));
    return reader->queries.at[reader->queries.count - 1];
}

/* No read is open while it prints: one that waited on a pager would make auditd's WAL grow. */
bool reader_each(Reader *reader, const Filter *filters, size_t count, LineVisit *visit,
                 void *context, Error *error) {
    int64_t after = 0, last;
    if (!reader->trail)
        return true;
    if (!database_number(reader->trail, "SELECT max(seq) FROM records", NULL, &last, error))
        return false;
    const char *sql = make_query(reader, filters, count);
    AUTO_FREE Value *values = xalloc((count + 3) * sizeof(Value));
    values[1] = SQL_INT(last);
    for (size_t i = 0; i < count; i++)
        values[i + 2] = filters[i].value;

    for (bool more = true; more;) {
        values[0] = SQL_INT(after);
        SCOPED(Rows) rows = database_query(reader->trail, sql, values, error);
        while (reader->out.len < PAGE_BYTES && (more = rows_next(&rows))) {
            after = rows_int(&rows, 0);
            if (!visit(context, rows_bytes(&rows, 1), error))
                return error_prefix(error, "record %lld", (long long)after);
        }
        rows_close(&rows);
        if (rows.failed || !reader_print(reader, error))
            return false;
    }
    return true;
}
