#include "supervisor/cli/run/tally.h"

#include "protocol/config/keys.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/run/remedy.h"

#include <ctype.h>

/* GitHub drops a summary of over 1 MiB. */
#define MAX_ROWS 50
#define CELL_BYTES 400
#define RECORD_DEPTH (JSON_MAX_DEPTH + 8)

static bool is_markup(const char *start, const char *at) {
    if (*at == '_') { /* inside a word it is no emphasis */
        const char *before = at;
        while (before > start && *before == '_')
            before--;
        return !isalnum((unsigned char)*before) || !isalnum((unsigned char)at[strspn(at, "_")]);
    }
    /* JSON stays as it is, to be copied. A link needs a "]" with a bracket after it. */
    if ((*at == '[' && at[1] == '"') || (*at == ']' && (at[1] == '}' || at[1] == ',')) ||
        (*at == ':' && at > start && at[-1] == '"' && at[1] && strchr("\"[{", at[1])))
        return false;
    return strchr("<>&|`[]*\\~!$@#", *at) || (*at == ':' && at[1] != ' ' && !isdigit(at[1])) ||
           (*at == '.' && at - start >= 3 && strncasecmp(at - 3, "www", 3) == 0);
}

void markdown_put_text(Buf *out, Str text) {
    SCOPED(Buf) visible = {0};
    buf_put_visible(&visible, str_head(text, CELL_BYTES));
    for (const char *at = buf_text(&visible); *at; at++) {
        if (!is_markup(visible.data, at))
            buf_putc(out, *at);
        else /* GitHub looks for mentions and addresses after it has read the escapes */
            buf_printf(out, "&#%d;%s", *at, strchr("@#", *at) ? "&#8203;" : "");
    }
    if (text.len > CELL_BYTES)
        buf_puts(out, "...");
}

static void rows_add(SummaryRows *rows, List cells) {
    if (++rows->count > MAX_ROWS)
        return;
    LIST_EACH (cell, cells) {
        buf_puts(&rows->text, "| ");
        markdown_put_text(&rows->text, str(cell));
        buf_putc(&rows->text, ' ');
    }
    buf_puts(&rows->text, "|\n");
}

static const char *kept(Strings *texts, char *text) {
    strings_add_owned(texts, text);
    return text;
}

static void take_call(RunTally *tally, const Json *record) {
    SCOPED(Strings) texts = {0};
    const Json *check = json_get(record, "permission_check");
    const Json *effect = json_get(record, "side_effect");
    const int status =
        word_index(json_get(json_get(record, "result"), "status"), status_names, STATUS_UNKNOWN);
    const char *tool = member_text(&texts, record, "tool_name");
    const char *what = member_text(&texts, json_get(record, "tool_args"), "command");
    what = what[0] ? what : member_text(&texts, record, "tool_args");
    tally->calls[status]++;
    if (status != STATUS_OK && status != STATUS_TOOL_ERROR)
        rows_add(&tally->troubles,
                 LIST(status_names[status], tool, what, member_text(&texts, check, "rule"),
                      kept(&texts, remedy_for_call(record))));
    else if (!json_string_is(json_get(effect, "type"), "none"))
        rows_add(&tally->effects,
                 LIST(status_names[status], tool, what, member_text(&texts, effect, "type")));
}

static void take_refusal(RunTally *tally, const Json *record, Strings *texts) {
    const Json *event = json_get(record, "event"), *kind = json_get(record, "kind");
    if (json_string_is(event, "egress") && json_is_false(json_get(record, "allowed")))
        rows_add(&tally->hosts,
                 LIST(member_text(texts, record, "host"), member_text(texts, record, "port"),
                      kept(texts, remedy_for_egress(record))));
    if (json_string_is(event, "exec") && json_get(record, "reason")) {
        const char *reason = member_text(texts, record, "reason");
        rows_add(&tally->programs, LIST(member_text(texts, record, "program"),
                                        member_text(texts, record, "arguments"), reason,
                                        kept(texts, remedy_for_cause(reason))));
    }
    if (json_string_is(json_get(record, "action"), "refused") && json_get(record, "path")) {
        const char *problem = member_text(texts, record, "problem");
        rows_add(&tally->refused_changes, LIST(member_text(texts, record, "path"), problem,
                                               kept(texts, remedy_for_cause(problem))));
    }
    if (!json_string_is(event, "boundary") || !json_string_is(json_get(record, "action"), "deny"))
        return;
    const char *targets = member_text(texts, record, "targets");
    const char *remedy = kept(texts, remedy_for_boundary(record));
    if (json_string_is(kind, "program"))
        rows_add(&tally->programs, LIST(targets, "", "A rule asks a person about it", remedy));
    else if (json_string_is(kind, "push"))
        rows_add(&tally->pushes, LIST(targets, member_text(texts, record, "details"), remedy));
    else if (json_get(record, "folder")) /* a protected file has its `refused` record */
        rows_add(&tally->refused_changes, LIST(targets, "It lies outside the workspace", remedy));
}

static void take_record(RunTally *tally, const Json *record) {
    SCOPED(Strings) texts = {0};
    const Json *event = json_get(record, "event");
    if (json_string_is(event, "run.agent") && !tally->intent)
        tally->intent = json_cstring(json_get(record, "intent"));
    if (json_string_is(event, "call"))
        take_call(tally, record);
    take_refusal(tally, record, &texts);
    JSON_EACH (loss, json_get(record, "losses")) {
        AUTO_FREE char *text = json_cstring(loss);
        if (text)
            strings_add_once(&tally->losses, text);
    }
}

bool tally_read(RunTally *tally, FILE *records, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&line, &room, records)) > 0;) {
        const Json *record =
            json_parse_deep(&doc, (Str){line, (size_t)length}, RECORD_DEPTH, error);
        if (!record)
            return error_prefix(error, "cannot read a record");
        take_record(tally, record);
    }
    return !ferror(records) || error_errno(error, "cannot read the records");
}

void tally_take_changes(RunTally *tally, const ChangeList *list) {
    tally->change_counts = list->lines.count ? xstrdup(list->counts) : NULL;
    VEC_EACH (line, &list->lines)
        rows_add(&tally->changes, LIST(line->op, line->what));
}

static void put_rows(Buf *out, const char *heading, const char *columns, const SummaryRows *rows) {
    if (rows->count == 0)
        return;
    buf_printf(out, "\n### %s\n\n%s\n", heading, columns);
    for (const char *at = columns; (at = strchr(at + 1, '|'));)
        buf_puts(out, "|---");
    buf_printf(out, "|\n%s", buf_text(&rows->text));
    if (rows->count > MAX_ROWS)
        buf_printf(out, "\nThe bundle has %zu more.\n", rows->count - MAX_ROWS);
}

void tally_put_markdown(const RunTally *tally, Buf *out) {
    size_t total = 0;
    buf_puts(out, "\n### Calls\n\n| Status | Calls |\n|---|---|\n");
    for (size_t i = 0; i < STATUSES; i++) {
        total += tally->calls[i];
        if (tally->calls[i])
            buf_printf(out, "| %s | %zu |\n", status_names[i], tally->calls[i]);
    }
    buf_printf(out, "| all | %zu |\n", total);
    put_rows(out, "Refused or cut short", "| Status | Tool | Arguments | Rule | To allow it |",
             &tally->troubles);
    put_rows(out, "Refused programs", "| Program | Arguments | Why | To allow it |",
             &tally->programs);
    put_rows(out, "Changes", "| Change | Path |", &tally->changes);
    if (tally->change_counts)
        buf_printf(out, "\nIn all: %s.\n", tally->change_counts);
    put_rows(out, "Side effects", "| Status | Tool | Arguments | Kind |", &tally->effects);
    put_rows(out, "Refused changes", "| File | Why | To allow it |", &tally->refused_changes);
    put_rows(out, "Refused connections", "| Host | Port | To allow it |", &tally->hosts);
    put_rows(out, "Refused pushes", "| Remote | Refs | To allow it |", &tally->pushes);
    if (tally->losses.count)
        buf_puts(out, "\n### Missing protections\n\n");
    LIST_EACH (loss, strings_list(&tally->losses)) {
        buf_puts(out, "- ");
        markdown_put_text(out, str(loss));
        buf_putc(out, '\n');
    }
}

void tally_clear(RunTally *tally) {
    buf_clear(&tally->troubles.text);
    buf_clear(&tally->effects.text);
    buf_clear(&tally->hosts.text);
    buf_clear(&tally->pushes.text);
    buf_clear(&tally->refused_changes.text);
    buf_clear(&tally->programs.text);
    buf_clear(&tally->changes.text);
    free(tally->change_counts);
    strings_clear(&tally->losses);
    free(tally->intent);
}
