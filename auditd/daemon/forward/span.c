#include "auditd/daemon/forward/span.h"

#include "protocol/base/digest.h"

#define SPAN_KIND_SERVER 2
#define STATUS_CODE_ERROR 2
#define MAX_NAME_BYTES 128

void otlp_add_attribute(Buf *out, const char *key, const Json *value) {
    bool number = json_is_integer(value);
    if (!number && (!json_is(value, JSON_STRING) || value->len <= 2 || value->len > KIB))
        return;
    json_put_comma(out);
    buf_printf(out,
               number ? "{\"key\":\"%s\",\"value\":{\"intValue\":\"%.*s\"}}"
                      : "{\"key\":\"%s\",\"value\":{\"stringValue\":%.*s}}",
               key, STR_FORMAT(json_raw(value)));
}

void otlp_add_record_attributes(Buf *out, const Json *record) {
    LIST_EACH (name, LIST("postern.log_id", "postern.event", "postern.seq", "postern.user",
                          "postern.workspace", "postern.session_id", "postern.call_id",
                          "postern.server", "postern.tool_name"))
        otlp_add_attribute(out, name, json_get(record, name + strlen("postern.")));
    otlp_add_attribute(out, "postern.status", json_get(json_get(record, "result"), "status"));
}

static void add_text_attribute(Buf *out, const char *key, const char *text) {
    json_put_comma(out);
    buf_printf(out, "{\"key\":\"%s\",\"value\":{", key);
    json_add_text(out, "stringValue", text);
    buf_puts(out, "}}");
}

static bool add_given_id(Buf *out, const char *key, const Json *id, size_t digits) {
    SCOPED(Buf) scratch = {0};
    const Str text = json_string(id, &scratch);
    if (!trace_id_is_valid(text, digits))
        return false;
    json_add_string(out, key, text);
    return true;
}

bool span_add_ids(Buf *out, const Json *record) {
    const Json *call_id = json_get(record, "call_id");
    if (!call_id || !json_string_in(json_get(record, "event"), LIST("call", "call.begin")))
        return false;
    const Digest own = digest_of(json_raw(call_id));
    if (!add_given_id(out, "traceId", json_get(record, "trace_id"), TRACE_ID_DIGITS))
        json_add_string(out, "traceId", (Str){own.hex, TRACE_ID_DIGITS});
    json_add_string(out, "spanId", (Str){own.hex + TRACE_ID_DIGITS, SPAN_ID_DIGITS});
    return true;
}

static void add_times(Buf *out, const Json *result, int64_t time) {
    const double took_ms = json_double(json_get(result, "duration_ms"), 0);
    const unsigned long long end_us = (unsigned long long)MAX(time, 1) * 1000;
    const unsigned long long took_us =
        took_ms > 0 && took_ms < (double)time ? (unsigned long long)(took_ms * 1000) : 0;
    buf_printf(out, ",\"startTimeUnixNano\":\"%llu000\",\"endTimeUnixNano\":\"%llu000\"",
               end_us - took_us, end_us);
}

/* The names are those of OpenTelemetry's conventions for MCP. No argument or output is in it. */
void span_put(Buf *batch, const Json *record, int64_t time) {
    if (!json_string_is(json_get(record, "event"), "call") || !json_get(record, "call_id"))
        return;
    const Json *result = json_get(record, "result"), *status = json_get(result, "status");
    const Json *check = json_get(record, "permission_check");
    SCOPED(Buf) scratch = {0};
    AUTO_FREE char *tool =
        str_dup(str_head(json_string(json_get(record, "tool_name"), &scratch), MAX_NAME_BYTES));
    /* The record of a request for a resource or a prompt has the method in the tool's place. */
    const bool is_tool = json_get(record, "tool_hash") ||
                         !(starts_with(tool, "resources/") || starts_with(tool, "prompts/") ||
                           starts_with(tool, "completion/"));
    const bool failed = !json_string_in(status, LIST("ok", "cancelled"));
    AUTO_FREE char *name = xprintf("%s%s", is_tool ? "tools/call " : "", tool);
    buf_putc(batch, '{');
    span_add_ids(batch, record);
    add_given_id(batch, "parentSpanId", json_get(record, "parent_span_id"), SPAN_ID_DIGITS);
    json_add_text(batch, "name", name);
    json_add_number(batch, "kind", SPAN_KIND_SERVER);
    add_times(batch, result, time);
    json_open(batch, "attributes", '[');
    add_text_attribute(batch, "mcp.method.name", is_tool ? "tools/call" : tool);
    if (is_tool) {
        add_text_attribute(batch, "gen_ai.operation.name", "execute_tool");
        add_text_attribute(batch, "gen_ai.tool.name", tool);
    }
    otlp_add_attribute(batch, "error.type", failed ? status : NULL);
    otlp_add_record_attributes(batch, record);
    otlp_add_attribute(batch, "postern.decided_by", json_get(check, "decided_by"));
    otlp_add_attribute(batch, "postern.rule_id", json_get(check, "rule_id"));
    otlp_add_attribute(batch, "postern.waited_ms", json_get(result, "waited_ms"));
    buf_putc(batch, ']');
    if (failed)
        buf_printf(batch, ",\"status\":{\"code\":%d}", STATUS_CODE_ERROR);
    buf_puts(batch, "}\n");
}
