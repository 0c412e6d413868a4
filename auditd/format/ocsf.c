/* OCSF 1.8.0: the class API Activity, with the profile Security Control. */
#include "auditd/format/effect_words.h"
#include "auditd/format/format.h"
#include "protocol/base/time_parse.h"
#include "protocol/json/splice.h"

#define CLASS_UID 6003
#define CATEGORY_UID 6
#define MAX_DURATION_MS 1e12

typedef struct OcsfEnum {
    unsigned id;
    const char *name;
} OcsfEnum;

static void add_choice(Buf *out, const char *id_key, const char *name_key, OcsfEnum choice) {
    json_add_number(out, id_key, choice.id);
    json_add_text(out, name_key, choice.name);
}

/* Adds nothing for what is missing or "". */
static void copy(Buf *out, const char *key, const Json *value) {
    if (value && !json_string_is(value, ""))
        json_add_raw(out, key, json_raw(value));
}

static void add_wrapped(Buf *out, const char *object, const char *key, const Json *value) {
    if (!value || json_string_is(value, ""))
        return;
    json_open(out, object, '{');
    copy(out, key, value);
    buf_putc(out, '}');
}

static OcsfEnum activity_of(const Json *record) {
    const Json *effect = json_get(record, "side_effect"), *type = json_get(effect, "intended");
    type = type ? type : json_get(effect, "type");
    return json_string_is(type, "none")          ? (OcsfEnum){2, "Read"}
           : json_string_is(type, "file_write")  ? (OcsfEnum){3, "Update"}
           : json_string_is(type, "file_delete") ? (OcsfEnum){4, "Delete"}
                                                 : (OcsfEnum){99, "Other"};
}

static void add_metadata(Buf *out, const Json *record) {
    json_add_raw(out, "metadata",
                 str("{\"version\":\"1.8.0\",\"profiles\":[\"security_control\"],\"product\":{"
                     "\"name\":\"Postern\",\"vendor_name\":\"Postern\","
                     "\"version\":\"" POSTERN_VERSION "\"}"));
    copy(out, "uid", json_get(record, "event_id"));
    copy(out, "sequence", json_get(record, "seq"));
    copy(out, "event_code", json_get(record, "event"));
    copy(out, "correlation_uid", json_get(record, "call_id"));
    copy(out, "original_time", json_get(record, "timestamp"));
    buf_putc(out, '}');
}

static void add_parties(Buf *out, const Json *record) {
    SCOPED(Buf) scratch = {0};
    const Json *client = json_get(record, "client_type");
    json_open(out, "actor", '{');
    add_wrapped(out, "user", "name", json_get(record, "user"));
    add_wrapped(out, "session", "uid", json_get(record, "session_id"));
    json_add_raw(out, "app_name", client ? json_raw(client) : str("\"postern\""));
    buf_putc(out, '}');
    json_open(out, "src_endpoint", '{');
    json_add_string(out, "hostname", format_host(record, &scratch));
    buf_putc(out, '}');
}

static void add_api(Buf *out, const Json *record) {
    const Json *arguments = json_get(record, "tool_args"), *tool = json_get(record, "tool_name");
    json_open(out, "api", '{');
    json_add_raw(out, "operation", json_raw(arguments && tool ? tool : json_get(record, "event")));
    add_wrapped(out, "service", "name", json_get(record, "server"));
    if (arguments) {
        json_open(out, "request", '{');
        copy(out, "uid", json_get(record, "call_id"));
        copy(out, "data", arguments);
        buf_putc(out, '}');
    }
    buf_putc(out, '}');
    json_open(out, "resources", '[');
    JSON_EACH (target, json_get(json_get(record, "side_effect"), "target")) {
        json_add_spliced(out, str("{\"type\":\"file\""));
        copy(out, "name", target);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}

static void add_outcome(Buf *out, const Json *record) {
    const Json *check = json_get(record, "permission_check"), *result = json_get(record, "result");
    const Json *status = json_get(result, "status");
    bool allowed = !json_is_false(json_get(check, "tool_allowed")) &&
                   !json_is_false(json_get(check, "data_allowed"));
    if (check) {
        add_choice(out, "action_id", "action",
                   allowed ? (OcsfEnum){1, "Allowed"} : (OcsfEnum){2, "Denied"});
        add_choice(out, "disposition_id", "disposition",
                   allowed ? (OcsfEnum){1, "Allowed"} : (OcsfEnum){2, "Blocked"});
        add_wrapped(out, "policy", "name", json_get(check, "rule"));
    }
    if (!status)
        return;
    add_choice(out, "status_id", "status",
               json_string_is(status, "ok")        ? (OcsfEnum){1, "Success"}
               : json_string_is(status, "unknown") ? (OcsfEnum){0, "Unknown"}
                                                   : (OcsfEnum){2, "Failure"});
    copy(out, "status_code", status);
    copy(out, "status_detail", json_get(result, "output_summary"));
    double ms = json_double(json_get(result, "duration_ms"), -1);
    if (ms >= 0 && ms < MAX_DURATION_MS)
        json_add_number(out, "duration", (uint64_t)(ms + 0.5));
}

void format_put_ocsf(Buf *out, const Json *record) {
    static const OcsfEnum severities[] = {{1, "Informational"}, {2, "Low"}, {3, "Medium"}};
    AUTO_FREE char *timestamp = json_cstring(json_get(record, "timestamp"));
    SCOPED(Buf) words = {0};
    OcsfEnum activity = activity_of(record);
    int64_t wall_ms;
    buf_putc(out, '{');
    add_choice(out, "class_uid", "class_name", (OcsfEnum){CLASS_UID, "API Activity"});
    add_choice(out, "category_uid", "category_name",
               (OcsfEnum){CATEGORY_UID, "Application Activity"});
    add_choice(out, "activity_id", "activity_name", activity);
    json_add_number(out, "type_uid", CLASS_UID * 100 + activity.id);
    add_choice(out, "severity_id", "severity", severities[format_severity(record)]);
    json_add_number(out, "time",
                    timestamp && time_parse_date(timestamp, &wall_ms) ? (uint64_t)wall_ms : 0);
    if (effect_words_put(&words, record))
        json_add_string(out, "message", buf_str(&words));
    add_metadata(out, record);
    add_parties(out, record);
    add_api(out, record);
    add_outcome(out, record);
    json_open(out, "unmapped", '{');
    json_add_members(out, record,
                     LIST("seq", "event", "event_id", "timestamp", "session_id", "call_id", "user",
                          "client_type", "server", "tool_args"));
    buf_puts(out, "}}");
}
