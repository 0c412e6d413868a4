#include "auditd/query/export.h"

#include "auditd/db/record.h"
#include "auditd/search/search.h"

#include <poll.h>
#include <unistd.h>

#define TAIL_RECORDS 10
#define FOLLOW_PAUSE_MS 100

typedef struct Printer {
    StoreReader *reader;
    Format format;
    JsonDoc doc;
} Printer;

static void printer_clear(Printer *printer) {
    json_doc_clear(&printer->doc);
}
DEFINE_SCOPED(Printer, printer_clear)

static bool put_line(void *context, Str line, Error *error) {
    Printer *printer = context;
    if (printer->reader->is_copy && printer->format == FORMAT_TEXT) {
        AUTO_FREE char *host = json_cstring(record_host(record_parse(&printer->doc, line, error)));
        buf_put_visible(&printer->reader->out, str(host ?: "-"));
        buf_puts(&printer->reader->out, "  ");
    }
    return format_put(&printer->reader->out, printer->format, line, &printer->doc, error);
}

bool export(StoreReader *reader, const AuditOptions *options, Error *error) {
    SCOPED(Printer) printer = {reader, options->format};
    format_put_head(&reader->out, options->format);
    return reader_each(reader, &options->query, put_line, &printer, error);
}

/* Moves `after` to just before the last `count` matches. */
static bool skip_to_last(StoreReader *reader, Query *query, int64_t count, Error *error) {
    Query newest = *query;
    newest.sort = SORT_NEWEST;
    newest.damage = &reader->damage;
    AUTO(Search) *search = search_new(reader->audit_log, &newest, error);
    Found found;
    if (!search)
        return false;
    for (query->after = search_last(search); count-- > 0; query->after = found.seq - 1) {
        if (!search_next(search, &found, error))
            return false;
        if (!found.seq)
            break;
    }
    return true;
}

static bool pause_unless_unread(void) {
    return poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, FOLLOW_PAUSE_MS) <= 0;
}

bool tail(StoreReader *reader, const AuditOptions *options, Error *error) {
    SCOPED(Printer) printer = {reader, options->format};
    Query query = options->query;
    bool from_a_start = query.has_since || query.after;
    format_put_head(&reader->out, options->format);
    if (reader->audit_log && (options->lines >= 0 || !from_a_start) &&
        !skip_to_last(reader, &query, options->lines >= 0 ? options->lines : TAIL_RECORDS, error))
        return false;
    do {
        if (!reader->audit_log && !reader_open(reader, options, error))
            return false;
        if (!reader_each(reader, &query, put_line, &printer, error))
            return false;
        reader_report_damage(reader);
        query.after = MAX(query.after, reader->last_seen);
    } while (options->follow && pause_unless_unread());
    return true;
}
