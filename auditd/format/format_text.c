#include "auditd/format/format_text.h"

#include "auditd/db/record.h"
#include "auditd/format/effect_words.h"
#include "protocol/json/splice.h"

#define MAX_BRIEF_BYTES 160

/* A string's text, or any other value as JSON. */
static void put_value(Buf *out, const Json *value) {
    SCOPED(Buf) scratch = {0};
    buf_put(out, json_is(value, JSON_STRING) ? json_string(value, &scratch) : json_raw(value));
}

/* Adds nothing for a value that is missing or empty. */
static void put_part(Buf *out, const char *before, const Json *value, const char *after) {
    if (!value || value->type == JSON_NULL || (value->type == JSON_STRING && value->len == 2))
        return;
    buf_puts(out, before);
    put_value(out, value);
    buf_puts(out, after);
}

void format_text_put_field(Buf *out, const char *label, Str text) {
    if (text.len == 0)
        return;
    buf_printf(out, "%-12s", label);
    buf_put_visible(out, text);
    buf_putc(out, '\n');
}

static void put_member(Buf *out, const char *label, const Json *object, const char *key) {
    SCOPED(Buf) text = {0};
    put_part(&text, "", json_get(object, key), "");
    format_text_put_field(out, label, buf_str(&text));
}

static void describe_tool(Buf *text, const Json *record) {
    put_part(text, "", json_get(record, "tool_name"), "");
    put_part(text, " on ", json_get(record, "server"), "");
}

static void describe_outcome(Buf *text, const Json *record) {
    const Json *result = json_get(record, "result"), *sent = json_get(result, "sent");
    const Json *attempt = json_get(record, "attempt");
    if (!result)
        buf_puts(text, "begun, and not ended yet");
    put_part(text, "", json_get(result, "status"), "");
    put_part(text, " (the ", json_get(result, "timeout"), " limit)");
    put_part(text, " (exit code ", json_get(result, "exit_code"), ")");
    put_part(text, " (the stored result of ", json_get(result, "replay_of"), ")");
    put_part(text, " after ", json_get(result, "duration_ms"), " ms");
    if (json_is_true(json_get(record, "recovered")))
        buf_puts(text, ", may have been sent");
    else if (sent)
        buf_puts(text, json_is_true(sent) ? ", sent" : ", not sent");
    if (json_double(attempt, 1) > 1)
        put_part(text, ", attempt ", attempt, "");
}

static void describe_caller(Buf *text, const Json *record) {
    put_part(text, "", json_get(record, "user"), "");
    put_part(text, " through ", json_get(record, "client_type"), "");
}

static void describe_decision(Buf *text, const Json *record) {
    const Json *check = json_get(record, "permission_check");
    if (!check)
        return;
    if (json_is_false(json_get(check, "tool_allowed")))
        buf_puts(text, "not allowed");
    else if (json_is_false(json_get(check, "data_allowed")))
        buf_puts(text, "not allowed with these arguments");
    else
        buf_puts(text, "allowed");
    put_part(text, "; decided by ", json_get(check, "decided_by"), "");
    put_part(text, " (", json_get(check, "rule"), ")");
    put_part(text, "; approver ", json_get(check, "approver"), "");
    put_part(text, " via ", json_get(check, "via"), "");
    put_part(text, "; grant ", json_get(check, "grant_id"), "");
}

static void describe_effect(Buf *text, const Json *record) {
    const Json *effect = json_get(record, "side_effect");
    const char *separator = ": ";
    put_part(text, "", json_get(effect, "type"), "");
    put_part(text, " (", json_get(effect, "intended"), " was intended)");
    JSON_EACH (target, json_get(effect, "target")) {
        put_part(text, separator, target, "");
        separator = ", ";
    }
    put_part(text, "; changed ", json_get(effect, "changed"), " paths");
    if (json_is_true(json_get(effect, "wrote")))
        buf_puts(text, "; but the server changed files");
    put_part(text, "; set aside: ", json_get(effect, "set_aside"), "");
    put_part(text, "; changed after the review: ", json_get(effect, "evidence_changed"), "");
}

static void describe_size(Buf *text, const Json *record) {
    const Json *result = json_get(record, "result");
    put_part(text, "", json_get(result, "bytes"), " bytes");
    put_part(text, ", sha256 ", json_get(result, "sha256"), "");
}

static void put_described(Buf *out, const char *label, void (*describe)(Buf *, const Json *),
                          const Json *record) {
    SCOPED(Buf) text = {0};
    describe(&text, record);
    format_text_put_field(out, label, buf_str(&text));
}

void format_text_put_section(Buf *out, const char *heading, const Json *value) {
    if (!value)
        return;
    buf_printf(out, "\n%s\n  ", heading);
    json_put_pretty(out, value, 2);
    buf_putc(out, '\n');
}

void format_text_put_call(Buf *out, const Json *record) {
    put_member(out, "Call", record, "call_id");
    put_described(out, "Tool", describe_tool, record);
    put_described(out, "Outcome", describe_outcome, record);
    put_member(out, "Time", record, "timestamp");
    put_described(out, "Caller", describe_caller, record);
    put_member(out, "Workspace", record, "workspace");
    put_member(out, "Run", record, "session_id");
    put_member(out, "Intent", record, "intent");
    put_member(out, "Parent call", record, "parent_call_id");
    put_member(out, "Trace", record, "trace_id");
    put_described(out, "Permission", describe_decision, record);
    put_described(out, "Effect", describe_effect, record);
    put_described(out, "Result", describe_size, record);
    put_member(out, "Summary", json_get(record, "result"), "output_summary");
    format_text_put_section(out, "Arguments", json_get(record, "tool_args"));
}

static void put_brief(Buf *text, Str whole) {
    buf_put(text, str_head(whole, MAX_BRIEF_BYTES));
    if (whole.len > MAX_BRIEF_BYTES)
        buf_puts(text, "...");
}

static bool is_common(const Json *key) {
    LIST_EACH (name, record_common_fields)
        if (json_string_is(key, name))
            return true;
    return false;
}

/* Why a call was allowed is the heart of its story, so a review or approval is never shortened. */
static void describe_members(Buf *text, const Json *record) {
    const Json *event = json_get(record, "event");
    bool whole = json_string_is(event, "review") || json_string_is(event, "approval");
    JSON_EACH_MEMBER (key, value, record) {
        if (is_common(key) || value == record_host(record))
            continue;
        put_part(text, " ", key, "=");
        (whole ? buf_put : put_brief)(text, json_raw(value));
    }
}

static void describe_call(Buf *text, const Json *record) {
    const Json *effect = json_get(json_get(record, "side_effect"), "type");
    put_part(text, "", json_get(record, "call_id"), "  ");
    describe_tool(text, record);
    if (json_get(record, "result")) {
        buf_puts(text, ": ");
        describe_outcome(text, record);
    }
    buf_puts(text, "  ");
    put_brief(text, json_raw(json_get(record, "tool_args")));
    if (effect && !json_string_is(effect, "none")) {
        buf_puts(text, "  ");
        describe_effect(text, record);
    }
    buf_puts(text, "  ");
    describe_decision(text, record);
}

static bool describe_deed(Buf *text, const Json *record) {
    SCOPED(Buf) words = {0};
    if (!effect_words_put(&words, record))
        return false;
    buf_putc(text, ' ');
    put_part(text, "", json_get(record, "call_id"), "  ");
    buf_put(text, buf_str(&words));
    return true;
}

/* Each follows a separator, which may hold a line break. */
static void put_changes(Buf *out, const Json *record, const char *first, const char *separator) {
    if (!json_string_is(json_get(record, "event"), "change"))
        return;
    JSON_EACH (change, json_get(record, "changes")) {
        SCOPED(Buf) words = {0};
        effect_words_put_change(&words, change);
        buf_puts(out, steal(&first) ?: separator);
        buf_put_visible(out, buf_str(&words));
    }
}

static void put_event(Buf *out, const Json *record, bool with_user) {
    SCOPED(Buf) text = {0};
    const Json *event = json_get(record, "event");
    put_part(&text, "", json_get(record, "timestamp"), "  ");
    if (with_user)
        put_part(&text, "", json_get(record, "user"), "  ");
    size_t column = text.len + strlen("call.begin");
    put_value(&text, event);
    while (text.len < column)
        buf_putc(&text, ' ');
    buf_putc(&text, ' ');
    if (json_string_is(event, "call") || json_string_is(event, "call.begin")) {
        buf_putc(&text, ' ');
        describe_call(&text, record);
    } else if (!describe_deed(&text, record)) {
        describe_members(&text, record);
    }
    buf_put_visible(out, buf_str(&text));
}

void format_text_put_event(Buf *out, const Json *record) {
    buf_puts(out, "  ");
    put_event(out, record, false);
    put_changes(out, record, NULL, "\n      ");
    buf_putc(out, '\n');
}

void format_text_put_line(Buf *out, const Json *record) {
    put_event(out, record, true);
    put_changes(out, record, ": ", "; ");
}
