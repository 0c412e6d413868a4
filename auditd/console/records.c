/* Records as they are stored, and what else belongs to a call's story. */
#include "auditd/console/slice.h"
#include "auditd/console/topics.h"
#include "auditd/db/record.h"
#include "auditd/search/related.h"

#define MAX_RECORDS 200
#define ENOUGH_BYTES MIB

typedef struct RecordListing {
    Buf lines;
    int64_t room;
    const char *topic, *name; /* see topics_include() */
    JsonDoc doc;
} RecordListing;

static void listing_clear(RecordListing *listing) {
    buf_clear(&listing->lines);
    json_doc_clear(&listing->doc);
}
DEFINE_SCOPED(RecordListing, listing_clear)

static bool add_record(void *context, const Found *found, bool *full, Error *error) {
    RecordListing *listing = context;
    const Json *record = record_parse(&listing->doc, found->line, error);
    if (!record)
        return error_prefix(error, "record %lld", (long long)found->seq);
    if (!topics_include(record, listing->topic, listing->name))
        return true;
    /* In a copy of several logs, the page asks by a record's place. */
    if (json_double(json_get(record, "seq"), 0) == (double)found->seq) {
        json_add_spliced(&listing->lines, found->line);
    } else {
        json_add_spliced(&listing->lines, str("{"));
        json_add_members(&listing->lines, record, LIST("place"));
        json_add_number(&listing->lines, "place", (uint64_t)found->seq);
        buf_putc(&listing->lines, '}');
    }
    *full = --listing->room <= 0 || listing->lines.len >= ENOUGH_BYTES;
    return true;
}

void serve_records(PageRequest *asked) {
    SCOPED(RecordListing)
    listing = {.room = MIN(parameter_number(asked, "limit") ?: 50, MAX_RECORDS),
               .topic = parameter_text(asked, "topic"),
               .name = parameter_text(asked, "name")};
    SCOPED(Buf) out = {0};
    buf_putc(&out, '{');
    buf_putc(&listing.lines, '[');
    if (!slice_run(asked, LIST("limit", "topic", "name"), add_record, &listing, &out))
        return;
    buf_putc(&listing.lines, ']');
    json_add_raw(&out, "records", buf_str(&listing.lines));
    buf_putc(&out, '}');
    reply_json(asked->request, &out);
}

/* The rest of the story of the record `seq`. A receipt is stored unread, so it goes as a string. */
void serve_call(PageRequest *asked) {
    SCOPED(JsonDoc) doc = {0};
    SCOPED(Buf) out = {0};
    SCOPED(Strings) related = {0};
    Error error = {"There is no such record."};
    SCOPED(Rows)
    row = database_query(console.audit_log,
                         "SELECT line, receipt FROM records LEFT JOIN receipts USING (seq)"
                         " WHERE seq = ?",
                         VALUES(SQL_INT(parameter_number(asked, "seq"))), &error);
    const Json *record = rows_next(&row) ? record_parse(&doc, rows_bytes(&row, 0), &error) : NULL;
    if (!record) {
        reply_problem(asked->request, HTTP_NOTFOUND, error.text);
        return;
    }
    if (!related_find(console.audit_log, NULL, record, parameter_number(asked, "seq"), &related,
                      &error)) {
        reply_problem(asked->request, HTTP_INTERNAL, error.text);
        return;
    }
    buf_putc(&out, '{');
    json_open(&out, "related", '[');
    LIST_EACH (line, strings_list(&related))
        json_add_spliced(&out, str(line));
    buf_putc(&out, ']');
    json_add_arguments(&out, json_get(record, "tool_args"));
    json_add_string(&out, "receipt", rows_bytes(&row, 1));
    json_add_string(&out, "line", rows_bytes(&row, 0));
    buf_putc(&out, '}');
    reply_json(asked->request, &out);
}
