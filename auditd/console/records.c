/* Records as they are stored, and what else belongs to a call's story. */
#include "auditd/console/log.h"
#include "auditd/console/marks.h"
#include "auditd/console/slice.h"
#include "auditd/console/topics.h"
#include "auditd/db/record.h"
#include "auditd/search/related.h"

#define MAX_RECORDS 200
#define ENOUGH_BYTES MIB

typedef struct RecordListing {
    Buf lines;
    int64_t room;
    const char *topic, *name;   /* see topics_include() */
    bool has_marks, only_marks; /* of marks.h, with `marks=1` or `marks=only` */
    JsonDoc doc;
} RecordListing;

static void listing_clear(RecordListing *listing) {
    buf_clear(&listing->lines);
    json_doc_clear(&listing->doc);
}
DEFINE_SCOPED(RecordListing, listing_clear)

static bool take_room(RecordListing *listing) {
    return --listing->room <= 0 || listing->lines.len >= ENOUGH_BYTES;
}

static void add_mark(void *context, Str line, bool *full) {
    RecordListing *listing = context;
    json_add_spliced(&listing->lines, line);
    *full = take_room(listing);
}

static void add_unparsed(RecordListing *listing, const Found *found, bool *full) {
    SCOPED(Buf) line = {0};
    SeqRange only = {found->seq, found->seq};
    if (listing->doc.fault == JSON_FAULT_LIMIT)
        mark_oversize(&line, found->seq, found->time);
    else
        mark_lost(&line, found->seq, only, &(Query){0}, &only);
    add_mark(listing, buf_str(&line), full);
}

static bool add_record(void *context, const Found *found, bool *full, Error *error UNUSED) {
    RecordListing *listing = context;
    if (listing->only_marks)
        return true;
    const Json *record = record_parse(&listing->doc, found->line, IGNORE_ERROR);
    if (!json_is(record, JSON_OBJECT)) {
        if (listing->has_marks)
            add_unparsed(listing, found, full);
        return true;
    }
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
    *full = take_room(listing);
    return true;
}

void serve_records(PageRequest *asked) {
    SCOPED(RecordListing)
    listing = {.room = MIN(parameter_number(asked, "limit") ?: 50, MAX_RECORDS),
               .topic = parameter_text(asked, "topic"),
               .name = parameter_text(asked, "name"),
               .has_marks = parameter_text(asked, "marks")[0],
               .only_marks = streq(parameter_text(asked, "marks"), "only")};
    SCOPED(Buf) out = {0};
    buf_putc(&out, '{');
    buf_putc(&listing.lines, '[');
    if (!slice_run_marking(asked, LIST("limit", "topic", "name", "marks"), add_record,
                           listing.has_marks ? add_mark : NULL, &listing, &out))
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
    if (!related_find(console.audit_log, &log_source.damage, record, parameter_number(asked, "seq"),
                      &related, &error)) {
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
