#include "auditd/format/effect_words.h"

#define MAX_COMMAND_BYTES 400

static void put_value(Buf *out, const char *before, const Json *value) {
    SCOPED(Buf) scratch = {0};
    if (!value)
        return;
    buf_puts(out, before);
    buf_put(out, json_is(value, JSON_STRING) ? json_string(value, &scratch) : json_raw(value));
}

static void put_doer(Buf *out, const Json *record) {
    const Json *server = json_get(record, "server"), *agent = json_get(record, "agent");
    put_value(out, "the server ", server);
    put_value(out, "the agent ", agent);
    if (!server && !agent)
        buf_puts(out, json_get(record, "call_id") ? "the command" : "a sandbox");
}

void effect_words_put_change(Buf *out, const Json *change) {
    const Json *op = json_get(change, "op"), *from = json_get(change, "from");
    put_value(out, "renamed ", from);
    put_value(out,
              from                           ? " to "
              : json_string_is(op, "create") ? "created "
              : json_string_is(op, "delete") ? "deleted "
              : json_string_is(op, "mode")   ? "changed the mode of "
                                             : "modified ",
              json_get(change, "path"));
    put_value(out, ", which held sha256 ", json_get(change, "before"));
}

static void put_changes(Buf *out, const Json *record) {
    size_t count = 0;
    JSON_EACH (change, json_get(record, "changes"))
        count++;
    buf_printf(out, " %s %zu path%s",
               json_string_is(json_get(record, "action"), "delete") ? "deleted" : "changed", count,
               count == 1 ? "" : "s");
}

static void put_program(Buf *out, const Json *record) {
    SCOPED(Buf) line = {0};
    put_value(&line, "", json_get(record, "program"));
    JSON_EACH (argument, json_get(record, "arguments")) {
        AUTO_FREE char *word = json_cstring(argument);
        buf_putc(&line, ' ');
        buf_put_shell_word(&line, word ?: "");
    }
    buf_puts(out, json_get(record, "reason") ? " was not let start " : " started ");
    buf_put(out, str_head(buf_str(&line), MAX_COMMAND_BYTES));
    buf_puts(out, line.len > MAX_COMMAND_BYTES ? "..." : "");
    put_value(out, " in ", json_get(record, "cwd"));
    put_value(out, ": ", json_get(record, "reason"));
}

static void put_traffic(Buf *out, const Json *record) {
    put_value(out, " sent ", json_get(record, "bytes_sent"));
    put_value(out, " bytes to ", json_get(record, "host"));
    put_value(out, ":", json_get(record, "port"));
    put_value(out, " and received ", json_get(record, "bytes_received"));
    if (json_double(json_get(record, "count"), 1) > 1) {
        put_value(out, ", over ", json_get(record, "count"));
        buf_puts(out, " connections");
    }
}

static void put_broken_word(Buf *out, const Json *record) {
    put_value(out, " changed files during a call of ", json_get(record, "tool_name"));
    buf_puts(out, json_is_true(json_get(record, "distrusted"))
                      ? ", which it marks read-only; that tool now counts as one that writes"
                      : ", which counts as read-only");
}

static void put_observation(Buf *out, const Json *record) {
    put_value(out, " met the observing rule ", json_get(record, "rule"));
    put_value(out, " at ", json_get(record, "path"));
    put_value(out, ", which would ", json_get(record, "would"));
}

bool effect_words_put(Buf *out, const Json *record) {
    static const struct {
        const char *event;
        void (*put)(Buf *, const Json *);
    } kinds[] = {{"change", put_changes},
                 {"exec", put_program},
                 {"observed", put_observation},
                 {"egress.end", put_traffic},
                 {"server.wrote", put_broken_word}};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (!json_string_is(json_get(record, "event"), kinds[i].event))
            continue;
        put_doer(out, record);
        kinds[i].put(out, record);
        return true;
    }
    return false;
}
