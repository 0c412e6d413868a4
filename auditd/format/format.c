#include "auditd/format/format.h"

#include "auditd/db/record.h"
#include "auditd/format/format_text.h"

#define SYSLOG_LOG_AUDIT 13
#define SYSLOG_MAX_HOSTNAME 255
#define SYSLOG_MAX_MSGID 32
#define SYSLOG_MAX_SEQUENCE 2147483647

bool format_named(const char *name, Format *format) {
    static const char *const names[] = {"jsonl", "csv", "ocsf", "syslog", "text"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (streq(name, names[i])) {
            *format = (Format)i;
            return true;
        }
    return false;
}

Str format_host(const Json *record, Buf *scratch) {
    const Json *host = record_host(record);
    return host ? json_string(host, scratch) : str(record_this_host());
}

Severity format_severity(const Json *record) {
    const Json *status = json_get(json_get(record, "result"), "status");
    const Json *event = json_get(record, "event");
    if (json_string_is(event, "server.wrote") ||
        (json_string_is(event, "exec") && json_get(record, "reason")))
        return SEVERITY_WARNING;
    if (json_string_is(status, "denied") || json_string_is(status, "unknown"))
        return SEVERITY_WARNING;
    return status && !json_string_is(status, "ok") ? SEVERITY_NOTICE : SEVERITY_INFO;
}

static void put_header_field(Buf *out, Str text) {
    buf_puts(out, text.len ? " " : " -");
    for (size_t i = 0; i < text.len; i++)
        buf_putc(out, text.data[i] > ' ' && text.data[i] <= '~' ? text.data[i] : '_');
}

void format_put_syslog(Buf *out, const Json *record) {
    static const int severities[] = {6, 5, 4};
    SCOPED(Buf) scratch = {0};
    double seq = json_double(json_get(record, "seq"), 0);
    buf_printf(out, "<%d>1", SYSLOG_LOG_AUDIT * 8 + severities[format_severity(record)]);
    put_header_field(out, json_string(json_get(record, "timestamp"), &scratch));
    put_header_field(out, str_head(format_host(record, &scratch), SYSLOG_MAX_HOSTNAME));
    buf_puts(out, " postern -");
    put_header_field(out,
                     str_head(json_string(json_get(record, "event"), &scratch), SYSLOG_MAX_MSGID));
    if (seq >= 1 && seq < (double)INT64_MAX)
        buf_printf(out, " [meta sequenceId=\"%lld\"] ",
                   ((long long)seq - 1) % SYSLOG_MAX_SEQUENCE + 1);
    else
        buf_puts(out, " - ");
    buf_put(out, json_raw(record));
}

/* `name` is also the key, unless `key` is given. Without its object, a key is the record's own. */
static const struct {
    const char *name, *object, *key;
} columns[] = {
    {"seq"},
    {"timestamp"},
    {"event"},
    {"user"},
    {"workspace"},
    {"session_id"},
    {"call_id"},
    {"client_type"},
    {"server"},
    {"tool_name"},
    {"status", "result"},
    {"duration_ms", "result"},
    {"effect", "side_effect", "type"},
    {"target", "side_effect"},
    {"decided_by", "permission_check"},
    {"rule", "permission_check"},
    {"approver", "permission_check"},
    {"via", "permission_check"},
    {"intent"},
    {"tool_args"},
    {"output_summary", "result"},
    {"attempt"},
    {"trace_id"},
    {"event_id"},
    {"schema_version"},
};

void format_put_head(Buf *out, Format format) {
    if (format != FORMAT_CSV)
        return;
    for (size_t i = 0; i < COUNT(columns); i++)
        buf_printf(out, "%s,", columns[i].name);
    buf_puts(out, "details,log_id,host\r\n");
}

/* A spreadsheet runs a cell that starts like a formula, quoted or not. An apostrophe stops that. */
static void put_cell(Buf *out, Str text) {
    size_t start = 0;
    while (start < text.len && text.data[start] == ' ')
        start++;
    buf_puts(out, start < text.len && strchr("=+-@", text.data[start]) ? "\"'" : "\"");
    for (const char *quote; text.len && (quote = memchr(text.data, '"', text.len));) {
        size_t length = (size_t)(quote - text.data) + 1;
        buf_put(out, (Str){text.data, length});
        buf_putc(out, '"');
        text = (Str){quote + 1, text.len - length};
    }
    buf_put(out, text);
    buf_putc(out, '"');
}

static void put_csv(Buf *out, const Json *record) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) visible = {0};
    for (size_t i = 0; i < COUNT(columns); i++) {
        const Json *object = columns[i].object ? json_get(record, columns[i].object) : NULL;
        const Json *value =
            json_get(object ? object : record, columns[i].key ? columns[i].key : columns[i].name);
        if (json_is(value, JSON_NUMBER)) {
            buf_put(out, json_raw(value));
        } else if (json_is(value, JSON_STRING)) {
            buf_resize(&visible, 0);
            buf_put_visible(&visible, json_string(value, &scratch));
            put_cell(out, buf_str(&visible));
        } else if (value) {
            put_cell(out, json_raw(value));
        }
        buf_putc(out, ',');
    }
    if (!json_get(record, "tool_args"))
        put_cell(out, json_raw(record));
    const Json *source[] = {json_get(record, "log_id"), record_host(record)};
    for (size_t i = 0; i < COUNT(source); i++) {
        buf_putc(out, ',');
        buf_resize(&visible, 0);
        buf_put_visible(&visible, json_string(source[i], &scratch));
        if (source[i])
            put_cell(out, buf_str(&visible));
    }
    buf_putc(out, '\r');
}

bool format_put(Buf *out, Format format, Str line, JsonDoc *doc, Error *error) {
    static void (*const put[])(Buf *, const Json *) = {[FORMAT_CSV] = put_csv,
                                                       [FORMAT_OCSF] = format_put_ocsf,
                                                       [FORMAT_SYSLOG] = format_put_syslog,
                                                       [FORMAT_TEXT] = format_text_put_line};
    if (format == FORMAT_JSONL) {
        buf_put(out, line);
    } else {
        const Json *record = record_parse(doc, line, error);
        if (!record)
            return false;
        put[format](out, record);
    }
    buf_putc(out, '\n');
    return true;
}
