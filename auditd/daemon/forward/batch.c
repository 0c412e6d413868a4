#include "auditd/daemon/forward/batch.h"

#include "auditd/daemon/forward/span.h"
#include "auditd/format/format.h"
#include "auditd/search/scan.h"
#include "protocol/base/base64.h"
#include "protocol/base/clock.h"
#include "protocol/json/splice.h"

/* Small, since calls wait for auditd while it makes one. */
#define BATCH_BYTES (128 * KIB)
#define SYSLOG_HEADER_BYTES 256
#define PART_NUMBERS_BYTES 64
#define MAX_COPIED_BYTES 80

static void add_nanoseconds(Buf *out, const char *key, uint64_t ms) {
    json_put_key(out, key);
    buf_printf(out, "\"%llu000000\"", (unsigned long long)MAX(ms, 1));
}

/* The body is the stored line as text, so that its leaf hash can be taken again. */
static void put_otlp(Buf *out, const Json *record, int64_t time, bool spans) {
    static const struct {
        unsigned number;
        const char *text;
    } severities[] = {[SEVERITY_INFO] = {9, "INFO"},
                      [SEVERITY_NOTICE] = {10, "NOTICE"},
                      [SEVERITY_WARNING] = {13, "WARN"}};
    Severity severity = format_severity(record);
    AUTO_FREE char *trace = json_cstring(json_get(record, "trace_id"));
    buf_putc(out, '{');
    add_nanoseconds(out, "timeUnixNano", (uint64_t)time);
    add_nanoseconds(out, "observedTimeUnixNano", clock_wall_ms());
    json_add_number(out, "severityNumber", severities[severity].number);
    json_add_text(out, "severityText", severities[severity].text);
    if (!(spans && span_add_ids(out, record)) && trace_id_is_valid(str(trace), TRACE_ID_DIGITS))
        json_add_text(out, "traceId", trace);
    json_open(out, "attributes", '[');
    if (!json_get(record, "part"))
        otlp_add_attribute(out, "log.record.uid", json_get(record, "event_id"));
    otlp_add_record_attributes(out, record);
    buf_putc(out, ']');
    json_open(out, "body", '{');
    json_add_string(out, "stringValue", json_raw(record));
    buf_puts(out, "}}");
}

static void put_message(const Batcher *batcher, Buf *batch, const Json *record, int64_t time) {
    if (batcher->otlp)
        put_otlp(batch, record, time, batcher->spans);
    else
        format_put_syslog(batch, record);
    buf_putc(batch, '\n');
}

static bool put_own(const Batcher *batcher, Buf *batch, Buf *object, int64_t time, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    buf_putc(object, '}');
    const Json *record = record_parse(&doc, buf_str(object), error);
    if (record)
        put_message(batcher, batch, record, time);
    return record;
}

static size_t room(const Batcher *batcher) {
    return batcher->message_bytes - (batcher->otlp ? 0 : SYSLOG_HEADER_BYTES);
}

static void add_source(const Batcher *batcher, Buf *object) {
    json_add_text(object, "log_id", batcher->head->latest.origin);
    json_add_text(object, "host", record_this_host());
}

/* Only the trees at the log's two ends are known. */
static void add_edge(const Batcher *batcher, Buf *object) {
    const Head *head = batcher->head;
    const Tree *tree = batcher->at.seq == head->tree.size ? &head->tree : &head->pruned;
    SCOPED(Buf) edge = {0};
    base64_put(&edge, tree_edge(tree));
    if (tree->size == batcher->at.seq &&
        object->len + edge.len + strlen(",\"edge\":\"\"}") <= room(batcher))
        json_add_string(object, "edge", buf_str(&edge));
}

static bool put_checkpoint(Batcher *batcher, Buf *batch, const char *note, int64_t time,
                           Error *error) {
    SCOPED(Buf) object = {0};
    buf_putc(&object, '{');
    json_add_text(&object, "event", "checkpoint");
    json_add_text(&object, "timestamp", timestamp_format((uint64_t)time).text);
    json_add_number(&object, "schema_version", RECORD_FORMAT);
    json_add_string(&object, "origin", (Str){note, strcspn(note, "\n")});
    json_add_number(&object, "size", (uint64_t)batcher->at.seq);
    json_add_text(&object, "note", note);
    add_source(batcher, &object);
    json_add_text(&object, "key", key_format(&batcher->head->key).text);
    add_edge(batcher, &object);
    batcher->at.checkpoint = batcher->at.seq;
    return put_own(batcher, batch, &object, time, error);
}

/* So one setting also fits OTLP's requests to a collector's limit. */
static bool is_full(const Batcher *batcher, const Buf *batch) {
    return batch->len >= BATCH_BYTES || (batcher->otlp && batch->len >= batcher->message_bytes);
}

/* `record` is NULL for a line that cannot be parsed. It goes as text, and so holds up nothing
 * behind it. */
static void begin_parts(Batcher *batcher, Str line, const Json *record, int64_t time) {
    Buf *head = &batcher->part_head;
    buf_put(&batcher->long_line, line);
    batcher->part_time = time;
    buf_putc(head, '{');
    json_add_number(head, "seq", (uint64_t)batcher->at.seq + 1);
    LIST_EACH (key, LIST("event", "event_id", "timestamp", "call_id"))
        if (json_raw(json_get(record, key)).len <= MAX_COPIED_BYTES)
            json_add_raw(head, key, json_raw(json_get(record, key)));
    json_add_number(head, "schema_version", RECORD_FORMAT);
    add_source(batcher, head);
}

/* The longest start of `text` that takes at most `max` bytes as a JSON string. */
static Str head_that_fits(Str text, size_t max) {
    size_t length = 0;
    for (size_t used = 2; length < text.len;) {
        uint32_t point;
        size_t size = utf8_decode((Str){text.data + length, text.len - length}, &point);
        used += !size || point < ' ' ? 6 : point == '"' || point == '\\' ? 2 : size;
        if (used > max)
            break;
        length += MAX(size, 1);
    }
    return (Str){text.data, length};
}

static bool put_parts(Batcher *batcher, Buf *batch, Error *error) {
    while (batcher->part_head.len > 0 && !is_full(batcher, batch)) {
        SCOPED(Buf) object = {0};
        Str line = buf_str(&batcher->long_line);
        Str text = head_that_fits((Str){line.data + batcher->part_at, line.len - batcher->part_at},
                                  room(batcher) - batcher->part_head.len - PART_NUMBERS_BYTES);
        buf_put(&object, buf_str(&batcher->part_head));
        json_open(&object, "part", '{');
        json_add_number(&object, "offset", batcher->part_at);
        json_add_number(&object, "of", line.len);
        json_add_string(&object, "text", text);
        buf_putc(&object, '}');
        if (!put_own(batcher, batch, &object, batcher->part_time, error))
            return false;
        batcher->part_at += text.len;
        if (batcher->part_at == line.len)
            batcher_rewind(batcher, (Position){batcher->at.seq + 1, batcher->at.checkpoint});
    }
    return true;
}

static bool put_kept_checkpoint(Batcher *batcher, Database *audit_log, Damage *damage, Buf *batch,
                                Error *error) {
    if (batcher->at.checkpoint >= batcher->at.seq || batcher->part_head.len > 0)
        return true;
    SCOPED(Rows)
    row = database_query(audit_log, "SELECT note, time FROM checkpoints WHERE size = ?",
                         VALUES(SQL_INT(batcher->at.seq)), error);
    return rows_next(&row)
               ? put_checkpoint(batcher, batch, rows_text(&row, 0), rows_int(&row, 1), error)
               : !row.failed || scan_tolerate(audit_log, damage, error);
}

static void put_record(Batcher *batcher, Buf *batch, const Found *found, JsonDoc *doc) {
    Str line = found->line;
    const Json *record =
        memchr(line.data, '\n', line.len) ? NULL : record_parse(doc, line, IGNORE_ERROR);
    batcher->at.seq = found->seq - 1;
    if (batcher->spans)
        span_put(batch, record, found->time);
    /* A record from before they named their log goes as a part, which does. */
    if (json_get(record, "log_id") && line.len <= room(batcher)) {
        put_message(batcher, batch, record, found->time);
        batcher->at.seq++;
    } else {
        begin_parts(batcher, line, record, found->time);
    }
}

bool batcher_add_records(Batcher *batcher, Database *audit_log, int64_t last, Damage *damage,
                         Buf *batch, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Query all = {.damage = damage};
    Scan scan = {audit_log, &all, SCAN_TABLE, .low = batcher_reach(batcher) + 1, .high = last};
    Found found;
    bool done;
    while ((done = put_parts(batcher, batch, error) &&
                   put_kept_checkpoint(batcher, audit_log, damage, batch, error)) &&
           !is_full(batcher, batch) && scan.low <= last &&
           (done = scan_next(&scan, &found, error))) {
        if (found.seq)
            put_record(batcher, batch, &found, &doc);
        else
            batcher->at.seq = last;
    }
    scan_pause(&scan);
    return done;
}

bool batcher_add_cut(Batcher *batcher, Buf *batch, Error *error) {
    const LogSigner *log_signer = batcher->log_signer;
    const Head *head = &log_signer->head;
    SCOPED(Buf) note = {0};
    if (!head->found || batcher_reach(batcher) != head->pruned.size ||
        batcher->at.seq != head->pruned.size || batcher->at.checkpoint >= batcher->at.seq ||
        !log_signer_made_cut(log_signer))
        return true;
    checkpoint_sign(&note, log_signer->signer, head->latest.origin, &head->pruned);
    return put_checkpoint(batcher, batch, buf_text(&note), (int64_t)clock_wall_ms(), error);
}

bool batcher_add_latest(Batcher *batcher, Database *audit_log, Buf *batch, Error *error) {
    SCOPED(Rows) row = database_query(audit_log, "SELECT note FROM head", NULL, error);
    return rows_next(&row)
               ? put_checkpoint(batcher, batch, rows_text(&row, 0), (int64_t)clock_wall_ms(), error)
               : !row.failed;
}

int64_t batcher_reach(const Batcher *batcher) {
    return batcher->at.seq + (batcher->part_head.len > 0);
}

void batcher_rewind(Batcher *batcher, Position to) {
    buf_clear(&batcher->long_line);
    buf_clear(&batcher->part_head);
    batcher->part_at = 0;
    batcher->at = to;
}
