#include "auditd/query/show.h"

#include "auditd/db/record.h"
#include "auditd/db/schema.h"
#include "auditd/format/format_text.h"
#include "auditd/search/related.h"
#include "auditd/search/search.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/ipc/store.h"
#include "protocol/json/splice.h"

/* A call or a run. Only records and attachments of its own user and workspace belong to it. */
typedef struct ShownSubject {
    StoreReader *reader;
    const char *id;
    bool is_call, json;
    char *user, *workspace, *run;
    char *log, *host; /* in a copy of several logs: its own, if its records name one */
    int64_t seq;      /* for a call, its end, or else its begin */
    char *line;       /* of that record */
    bool ended;
    Strings others; /* the other users and workspaces that have the id */
    JsonDoc doc;
    size_t records, calls, unsuccessful;
} ShownSubject;

static void subject_clear(ShownSubject *subject) {
    free(subject->user);
    free(subject->workspace);
    free(subject->run);
    free(subject->log);
    free(subject->host);
    free(subject->line);
    strings_clear(&subject->others);
    json_doc_clear(&subject->doc);
}
DEFINE_SCOPED(ShownSubject, subject_clear)

static void meet_record(ShownSubject *subject, const Found *found) {
    const Json *record = record_parse(&subject->doc, found->line, IGNORE_ERROR);
    if (!record)
        return;
    AUTO_FREE char *user = record_text(record, "user");
    AUTO_FREE char *workspace = record_text(record, "workspace");
    AUTO_FREE char *log =
        subject->reader->is_copy ? json_cstring(json_get(record, "log_id")) : NULL;
    if (!subject->user) {
        subject->log = steal(&log);
        subject->host = json_cstring(record_host(record));
        subject->user = steal(&user);
        subject->workspace = steal(&workspace);
    } else if (!streq(user, subject->user) || !streq(workspace, subject->workspace) ||
               (log && subject->log && !streq(log, subject->log))) {
        AUTO_FREE char *other = xprintf("%s (%s%s%s)", workspace, user, log ? ", " : "", log ?: "");
        strings_add_once(&subject->others, other);
        return;
    }
    if (!subject->run || !subject->run[0]) {
        free(subject->run);
        subject->run = record_text(record, "session_id");
    }
    const Json *event = json_get(record, "event");
    bool ends = json_string_is(event, "call");
    if (ends || (!subject->ended && json_string_is(event, "call.begin"))) {
        free(subject->line);
        subject->line = str_dup(found->line);
        subject->seq = found->seq;
        subject->ended = ends;
    }
}

static bool find_owner(ShownSubject *subject, Field field, const Query *where, Error *error) {
    SCOPED(Buf) others = {0};
    Query query = {.wanted = {[FIELD_WORKSPACE] = where->wanted[FIELD_WORKSPACE],
                              [FIELD_HOST] = where->wanted[FIELD_HOST],
                              [FIELD_LOG] = where->wanted[FIELD_LOG]},
                   .damage = &subject->reader->damage};
    query.wanted[field] = (char *)subject->id;
    AUTO(Search) *search = search_new(subject->reader->audit_log, &query, error);
    Found found;
    bool read = search;
    while (read && (read = search_next(search, &found, error)) && found.seq)
        meet_record(subject, &found);
    if (!read || subject->others.count == 0)
        return read;
    VEC_EACH (other, &subject->others)
        buf_printf(&others, ", %s", *other);
    return error_set(error,
                     "%s was used in several places; choose with --workspace%s, or use "
                     "export: %s (%s%s%s)%s",
                     subject->id, subject->log ? ", --host or --log" : "", subject->workspace,
                     subject->user, subject->log ? ", " : "", subject->log ?: "",
                     buf_text(&others));
}

static bool find_subject(ShownSubject *subject, const Query *where, Error *error) {
    if (subject->reader->audit_log) {
        if (!find_owner(subject, FIELD_CALL, where, error))
            return false;
        subject->is_call = subject->user;
        if (!subject->is_call && !find_owner(subject, FIELD_RUN, where, error))
            return false;
    }
    return subject->user ||
           error_set(error, "no call or run %shas the id %s",
                     subject->reader->damage.found ? "that can be read " : "", subject->id);
}

static bool put_record(void *context, Str line, Error *error) {
    ShownSubject *subject = context;
    Buf *out = &subject->reader->out;
    const Json *record = record_parse(&subject->doc, line, error);
    if (!record)
        return false;
    if (json_string_is(json_get(record, "event"), "call")) {
        subject->calls++;
        subject->unsuccessful +=
            !json_string_is(json_get(json_get(record, "result"), "status"), "ok");
    }
    if (subject->json)
        buf_printf(out, "%s%.*s", subject->records++ ? "," : "", STR_FORMAT(line));
    else
        format_text_put_event(out, record);
    return true;
}

static bool put_records(ShownSubject *subject, Error *error) {
    Query query = {.wanted = {[FIELD_USER] = subject->user,
                              [FIELD_WORKSPACE] = subject->workspace,
                              [FIELD_LOG] = subject->log}};
    query.wanted[subject->is_call ? FIELD_CALL : FIELD_RUN] = (char *)subject->id;
    return reader_each(subject->reader, &query, put_record, subject, error);
}

static bool put_call(ShownSubject *subject, Error *error) {
    if (!subject->line) { /* so far it has only a review or an approval */
        format_text_put_field(&subject->reader->out, "Call", str(subject->id));
        return true;
    }
    const Json *record = record_parse(&subject->doc, str(subject->line), error);
    if (record)
        format_text_put_call(&subject->reader->out, record);
    return record;
}

static bool find_related(ShownSubject *subject, Strings *lines, Error *error) {
    if (!subject->line)
        return true;
    StoreReader *reader = subject->reader;
    const Json *call = record_parse(&subject->doc, str(subject->line), error);
    return call &&
           related_find(reader->audit_log, &reader->damage, call, subject->seq, lines, error);
}

static bool put_related(ShownSubject *subject, Error *error) {
    Buf *out = &subject->reader->out;
    SCOPED(Strings) lines = {0};
    if (!find_related(subject, &lines, error))
        return false;
    buf_puts(out, subject->json ? ",\"related\":["
                  : lines.count ? "\nIts approval, and other tries of the same call\n"
                                : "");
    VEC_EACH (line, &lines)
        if (subject->json)
            json_add_spliced(out, str(*line));
        else
            format_text_put_event(out, record_parse(&subject->doc, str(*line), error));
    buf_puts(out, subject->json ? "]" : "");
    return true;
}

/* Whether `text` is the receipt that the call's record names. If it is not, a remark says so. */
static bool check_receipt(ShownSubject *subject, Str text) {
    const Json *call = record_parse(&subject->doc, str(subject->line), IGNORE_ERROR);
    const Json *hash = json_get(call, "receipt_sha256");
    if (!hash || subject->reader->is_copy || json_string_is(hash, digest_of(text).hex))
        return true;
    AUTO_FREE char *loss =
        xprintf("the receipt of record %lld cannot be read", (long long)subject->seq);
    damage_note(&subject->reader->damage, "a receipt fails its check");
    reader_remark(loss, "");
    return false;
}

static bool put_receipt(ShownSubject *subject, Error *error) {
    Buf *out = &subject->reader->out;
    SCOPED(Buf) quoted = {0};
    SCOPED(Rows)
    row = database_query(subject->reader->audit_log, "SELECT receipt FROM receipts WHERE seq = ?",
                         VALUES(SQL_INT(subject->seq)), error);
    Str text = rows_next(&row) ? rows_bytes(&row, 0) : str("null");
    if (row.failed && !scan_tolerate(subject->reader->audit_log, &subject->reader->damage, error))
        return false;
    if (!check_receipt(subject, text))
        text = str("null");
    const Json *receipt = json_parse_deep(&subject->doc, text, RECORD_MAX_DEPTH, IGNORE_ERROR);
    if (!receipt) { /* auditd stores it unread */
        json_put_string(&quoted, text);
        receipt = json_parse(&subject->doc, buf_str(&quoted), error);
    }
    if (!receipt)
        return false;
    if (subject->json) {
        buf_puts(out, ",\"receipt\":");
        json_put_compact(out, receipt);
    } else if (receipt->type != JSON_NULL) {
        format_text_put_section(out, "Receipt", receipt);
    }
    return true;
}

typedef enum AttachmentColumn {
    COLUMN_ID,
    COLUMN_CALL,
    COLUMN_NAME,
    COLUMN_MEDIA_TYPE,
    COLUMN_SIZE,
    COLUMN_EXPIRES,
} AttachmentColumn;

#define SELECT_ATTACHMENTS(condition)                                                              \
    "SELECT id, call_id, name, media_type, length(bytes), expires FROM attachments"                \
    " WHERE " condition " AND run = ?2 AND user = ?3 AND workspace = ?4 ORDER BY id"

static Rows query_attachments(const ShownSubject *subject, Error *error) {
    return database_query(subject->reader->state,
                          subject->is_call ? SELECT_ATTACHMENTS("call_id = ?1")
                                           : SELECT_ATTACHMENTS("true"),
                          VALUES(SQL_TEXT(subject->id), SQL_TEXT(subject->run),
                                 SQL_TEXT(subject->user), SQL_TEXT(subject->workspace)),
                          error);
}

static void put_attachment_json(Buf *out, const Rows *row, size_t number) {
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_number(out, "number", number);
    json_add_text(out, "call_id", rows_text(row, COLUMN_CALL));
    json_add_text(out, "name", rows_text(row, COLUMN_NAME));
    json_add_text(out, "media_type", rows_text(row, COLUMN_MEDIA_TYPE));
    json_add_number(out, "bytes", (uint64_t)rows_int(row, COLUMN_SIZE));
    json_add_text(out, "expires", timestamp_format((uint64_t)rows_int(row, COLUMN_EXPIRES)).text);
    buf_putc(out, '}');
}

static void put_attachment_text(Buf *out, const Rows *row, size_t number) {
    AUTO_FREE char *line =
        xprintf("  %zu  %s (%s), %lld bytes, kept until %s", number, rows_text(row, COLUMN_NAME),
                rows_text(row, COLUMN_MEDIA_TYPE), (long long)rows_int(row, COLUMN_SIZE),
                timestamp_format((uint64_t)rows_int(row, COLUMN_EXPIRES)).text);
    if (number == 1)
        buf_puts(out, "\nAttachments (add --attachment NUMBER for the bytes of one)\n");
    buf_put_visible(out, str(line));
    buf_putc(out, '\n');
}

/* The story comes from the log, so it is told whatever state.db holds. */
static void put_attachments(ShownSubject *subject) {
    StoreReader *reader = subject->reader;
    Error problem = reader->state_problem;
    if (reader->state) {
        SCOPED(Rows) rows = query_attachments(subject, &problem);
        for (size_t number = 1; rows_next(&rows); number++)
            (subject->json ? put_attachment_json : put_attachment_text)(&reader->out, &rows,
                                                                        number);
    }
    if (problem.text[0]) {
        error_prefix(&problem, "attachments may be left out");
        reader_remark(problem.text, "");
    }
}

static bool put_bytes(StoreReader *reader, int64_t id, Error *error) {
    SCOPED(Rows)
    row = database_query(reader->state, "SELECT bytes FROM attachments WHERE id = ?",
                         VALUES(SQL_INT(id)), error);
    if (!rows_next(&row))
        return row.failed ? false : error_set(error, "the attachment has just expired");
    buf_put(&reader->out, rows_bytes(&row, 0));
    return true;
}

/* A number is never taken for a name: the server chose the names. */
static bool show_attachment(ShownSubject *subject, const char *wanted, Error *error) {
    bool by_number = wanted[strspn(wanted, "0123456789")] == '\0';
    if (subject->reader->is_copy)
        return error_set(error, "feeds and bundles have no attachments");
    if (subject->reader->state_problem.text[0])
        return error_set(error, "%s", subject->reader->state_problem.text);
    if (subject->reader->state) {
        SCOPED(Rows) rows = query_attachments(subject, error);
        for (size_t number = 1; rows_next(&rows); number++)
            if (by_number ? strtoull(wanted, NULL, 10) == number
                          : streq(wanted, rows_text(&rows, COLUMN_NAME)))
                return put_bytes(subject->reader, rows_int(&rows, COLUMN_ID), error);
        if (rows.failed)
            return false;
    }
    return error_set(error, "%s has no attachment %s; those of up to %zu MiB are kept for %d days",
                     subject->id, wanted, STORE_MAX_ATTACHMENT / MIB, ATTACHMENT_KEEP_DAYS);
}

static bool show_json(ShownSubject *subject, Error *error) {
    Buf *out = &subject->reader->out;
    buf_putc(out, '{');
    json_add_number(out, "schema_version", RECORD_FORMAT);
    json_add_text(out, "kind", subject->is_call ? "call" : "run");
    json_add_text(out, "id", subject->id);
    buf_puts(out, ",\"records\":[");
    if (!put_records(subject, error))
        return false;
    buf_putc(out, ']');
    if (subject->is_call && (!put_related(subject, error) || !put_receipt(subject, error)))
        return false;
    buf_puts(out, ",\"attachments\":[");
    put_attachments(subject);
    buf_puts(out, "]}\n");
    return true;
}

static bool show_call(ShownSubject *subject, Error *error) {
    if (!put_call(subject, error))
        return false;
    buf_puts(&subject->reader->out, "\nEvents\n");
    if (!put_records(subject, error) || !put_related(subject, error) ||
        !put_receipt(subject, error))
        return false;
    put_attachments(subject);
    return true;
}

static bool show_run(ShownSubject *subject, Error *error) {
    Buf *out = &subject->reader->out;
    format_text_put_field(out, "Run", str(subject->id));
    format_text_put_field(out, "Workspace", str(subject->workspace));
    format_text_put_field(out, "User", str(subject->user));
    buf_puts(out, "\nEvents\n");
    if (!put_records(subject, error))
        return false;
    buf_printf(out, "\n%zu call%s, %zu not ok\n", subject->calls, subject->calls == 1 ? "" : "s",
               subject->unsuccessful);
    put_attachments(subject);
    return true;
}

bool show(StoreReader *reader, const AuditOptions *options, Error *error) {
    SCOPED(ShownSubject) subject = {.reader = reader, .id = options->id, .json = options->json};
    if (!find_subject(&subject, &options->query, error))
        return false;
    if (options->attachment)
        return show_attachment(&subject, options->attachment, error);
    if (options->json)
        return show_json(&subject, error);
    if (subject.log) {
        format_text_put_field(&reader->out, "Host", str(subject.host));
        format_text_put_field(&reader->out, "Log", str(subject.log));
    }
    return subject.is_call ? show_call(&subject, error) : show_run(&subject, error);
}
