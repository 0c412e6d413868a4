#include "auditd/db/record.h"

#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/json/splice.h"

#include <limits.h>
#include <unistd.h>

#define KEPT_NODES 65536
#define MAX_DURATION_MS 1e12

const List record_common_fields =
    LIST("seq", "event", "event_id", "timestamp", "workspace", "session_id", "call_id", "user",
         "account", "schema_version", "receipt_sha256", "log_id", "log_host");

const Json *record_parse(JsonDoc *doc, Str line, Error *error) {
    const Json *root = json_parse_deep(doc, line, RECORD_MAX_DEPTH, error);
    if (!root || root->type == JSON_OBJECT)
        return root;
    error_set(error, "expected an object");
    return NULL;
}

char *record_text(const Json *object, const char *key) {
    return json_cstring(json_get(object, key)) ?: xstrdup("");
}

void record_find_facets(Json facets[FACETS], const Json *fields) {
    const Json *result = json_get(fields, "result"), *check = json_get(fields, "permission_check");
    const Json *found[FACETS] = {
        [FACET_SERVER] = json_get(fields, "server"),
        [FACET_TOOL] = json_get(fields, "tool_name"),
        [FACET_STATUS] = json_get(result, "status"),
        [FACET_EFFECT] = json_get(json_get(fields, "side_effect"), "type"),
        [FACET_APPROVER] = json_get(check ? check : fields, "approver"),
        [FACET_DURATION] = json_get(result, "duration_ms"),
    };
    for (size_t i = 0; i < FACETS; i++)
        facets[i] = json_is(found[i], i == FACET_DURATION ? JSON_NUMBER : JSON_STRING)
                        ? *found[i]
                        : (Json){.type = JSON_NULL};
}

Str record_find_targets(const Json *fields) {
    const Json *targets = json_get(json_get(fields, "side_effect"), "target");
    return json_first(targets, JSON_ARRAY) ? json_raw(targets) : (Str){0};
}

/* OR FAIL spares SQLite a journal for each statement; any failure undoes the whole batch anyway. */
bool record_insert(Database *audit_log, const Value *row, Error *error) {
    return database_change(
        audit_log,
        "INSERT OR FAIL INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row,
        error);
}

static Json or_null(const Json *value) {
    return value ? *value : (Json){.type = JSON_NULL};
}

bool record_index(Record *record, Error *error) {
    static JsonDoc doc; /* reused, since this is on the way of every call */
    if (doc.nodes.cap > KEPT_NODES)
        json_doc_clear(&doc);
    const Json *fields = record_parse(&doc, record->message.fields, error);
    if (!fields)
        return false;
    JSON_EACH_MEMBER (key, value, fields)
        LIST_EACH (name, record_common_fields)
            if ((key->escaped || key->data[1] == name[0]) && json_string_is(key, name))
                return error_set(error, "only auditd sets %s", name);
    record->message.fields = json_raw(fields);
    if (str(record->message.intent).len > 0 && json_get(fields, "intent"))
        record->message.intent = "";
    record->has_own_host = json_get(fields, "host");
    record_find_facets(record->facets, fields);
    record->targets = record_find_targets(fields);
    const Json *check = json_get(fields, "permission_check");
    record->decided_by = or_null(json_get(check, "decided_by"));
    record->waited_ms = or_null(json_get(json_get(fields, "result"), "waited_ms"));
    record->action = or_null(check ? NULL : json_get(fields, "action"));
    record->count = or_null(check ? NULL : json_get(fields, "count"));
    return true;
}

/* In valid JSON a line break or a tab can only be space between tokens. Syslog would escape it. */
static void blank_breaks(char *at, const char *end, char line_break) {
    while ((at = memchr(at, line_break, (size_t)(end - at))))
        *at++ = ' ';
}

const char *record_user(const Message_record *message) {
    return message->caller && message->caller[0] ? message->caller : message->user;
}

const char *record_this_host(void) {
    static char host[HOST_NAME_MAX + 1];
    if (!host[0] && (gethostname(host, sizeof(host) - 1) < 0 || !host[0]))
        host[0] = '-';
    return host;
}

const Json *record_host(const Json *record) {
    if (!json_get(record, "log_id"))
        return NULL;
    const Json *host = json_get(record, "log_host") ?: json_get(record, "host");
    return json_is(host, JSON_STRING) ? host : NULL;
}

/* A member that most records share with the one before, and so is spelt only when it changes. */
typedef struct Repeated {
    Buf text, member;
} Repeated;

static void add_repeated(Buf *out, Repeated *last, const char *key, const char *text) {
    if (!last->member.len || !streq(text, buf_text(&last->text))) {
        buf_resize(&last->text, 0);
        buf_resize(&last->member, 0);
        buf_puts(&last->text, text);
        json_add_text(&last->member, key, text);
    }
    buf_putc(out, ',');
    buf_put(out, buf_str(&last->member));
}

void record_put_line(Buf *out, const Record *record, int64_t seq, const char *log_id) {
    static Repeated event, workspace, run, user, log, host, log_host;
    const Message_record *message = &record->message;
    buf_puts(out, "{\"seq\":");
    buf_put_number(out, (uint64_t)seq);
    add_repeated(out, &event, "event", message->event);
    buf_puts(out, ",\"event_id\":\"");
    buf_puts(out, uuid_new().text);
    buf_puts(out, "\",\"timestamp\":\"");
    buf_puts(out, timestamp_format(message->time).text);
    buf_putc(out, '"');
    add_repeated(out, &workspace, "workspace", message->workspace);
    add_repeated(out, &run, "session_id", message->run);
    json_add_text(out, "call_id", message->call_id[0] ? message->call_id : NULL);
    add_repeated(out, &user, "user", record_user(message));
    json_add_text(out, "account", record_user(message) == message->user ? NULL : message->user);
    buf_puts(out, ",\"schema_version\":" SPELL(RECORD_FORMAT));
    add_repeated(out, &log, "log_id", log_id);
    add_repeated(out, record->has_own_host ? &log_host : &host,
                 record->has_own_host ? "log_host" : "host", record_this_host());
    json_add_text(out, "intent", str(message->intent).len > 0 ? message->intent : NULL);
    if (message->receipt.len > 0) {
        buf_puts(out, ",\"receipt_sha256\":\"");
        buf_puts(out, digest_of(message->receipt).hex);
        buf_putc(out, '"');
    }

    size_t from = out->len;
    Str members = {message->fields.data + 1, message->fields.len - 1};
    if (memchr(members.data, '"', members.len))
        buf_putc(out, ',');
    buf_put(out, members);
    blank_breaks(out->data + from, out->data + out->len, '\n');
    blank_breaks(out->data + from, out->data + out->len, '\r');
    blank_breaks(out->data + from, out->data + out->len, '\t');
}

Value record_facet_value(const Json *facet, Buf *scratch) {
    if (facet->type == JSON_STRING)
        return SQL_STR(json_string(facet, scratch));
    double ms = json_double(facet, -1);
    return ms >= 0 && ms < MAX_DURATION_MS ? SQL_INT(ms * 1000) : SQL_NULL;
}
