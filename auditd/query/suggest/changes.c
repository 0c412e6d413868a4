#include "auditd/query/suggest/changes.h"

#include "auditd/db/record.h"
#include "protocol/json/splice.h"
#include "protocol/redact/redact.h"

#define MAX_BRIEF_BYTES 120

typedef struct ChangeTally {
    StoreReader *reader;
    Replay *replay;
    bool json;
    size_t max, replayed, changed, by_outcomes[OUTCOMES][OUTCOMES];
    JsonDoc doc;
} ChangeTally;

static void put_member(Buf *out, const Json *object, const char *key, const char *after) {
    SCOPED(Buf) scratch = {0};
    buf_put_visible(out, json_string(json_get(object, key), &scratch));
    buf_puts(out, after);
}

void changes_put_call(Buf *out, const Json *call) {
    SCOPED(Buf) scratch = {0};
    const Json *arguments = json_get(call, "tool_args");
    Str text = json_raw(arguments);
    if (json_string_is(json_get(call, "server"), "postern")) {
        buf_puts(out, "$ ");
        text = json_string(json_get(arguments, "command"), &scratch);
    } else {
        put_member(out, call, "tool_name", " on ");
        put_member(out, call, "server", ": ");
    }
    buf_put_visible(out, str_head(text, MAX_BRIEF_BYTES));
    buf_puts(out, text.len > MAX_BRIEF_BYTES ? "..." : "");
}

/* A rule may have read the part that the record lacks. */
static bool is_uncertain(const Json *call) {
    Str text = json_raw(json_get(call, "tool_args"));
    LIST_EACH (mark, LIST(REDACTED, "[cut: "))
        if (text.len && memmem(text.data, text.len, mark, strlen(mark)))
            return true;
    return false;
}

static void put_json(Buf *out, const Json *call, const ReplayDecision *then,
                     const ReplayDecision *now) {
    buf_putc(out, '{');
    LIST_EACH (key, LIST("call_id", "timestamp", "workspace", "server", "tool_name", "tool_args"))
        json_add_raw(out, key, json_raw(json_get(call, key)));
    json_add_text(out, "was", outcome_word(then->outcome));
    json_add_text(out, "was_decided_by", then->decided_by);
    json_add_text(out, "now", outcome_word(now->outcome));
    json_add_text(out, "decided_by", now->decided_by);
    json_add_text(out, "rule", now->rule);
    json_add_bool(out, "uncertain", is_uncertain(call));
    buf_putc(out, '}');
}

static void put_text(Buf *out, const Json *call, const ReplayDecision *then,
                     const ReplayDecision *now) {
    buf_printf(out, "  %s -> %s  ", outcome_word(then->outcome), outcome_word(now->outcome));
    changes_put_call(out, call);
    buf_puts(out, "\n      call ");
    put_member(out, call, "call_id", "; ");
    buf_put_visible(out, str(now->rule));
    if (streq(then->decided_by, "person") &&
        json_is_false(json_get(json_get(call, "permission_check"), "data_allowed")))
        buf_puts(out, "; a person denied it");
    buf_puts(out, is_uncertain(call) ? "; uncertain, since its record is redacted or cut\n" : "\n");
}

static bool replay_line(void *context, Str line, Error *error) {
    ChangeTally *tally = context;
    SCOPED(ReplayDecision) then = {0};
    SCOPED(ReplayDecision) now = {0};
    const Json *call = record_parse(&tally->doc, line, error);
    if (!call || !judgement_recorded(&then, call))
        return call;
    if (!replay_judge(tally->replay, tally->reader, call, false, &now, error))
        return false;
    tally->replayed++;
    if (now.outcome == then.outcome)
        return true;
    tally->by_outcomes[then.outcome][now.outcome]++;
    if (++tally->changed > tally->max && tally->max)
        return true;
    buf_puts(&tally->reader->out, tally->json && tally->changed > 1 ? "," : "");
    (tally->json ? put_json : put_text)(&tally->reader->out, call, &then, &now);
    return true;
}

static void put_totals(Buf *out, const ChangeTally *tally) {
    const char *separator = ": ";
    if (tally->max && tally->changed > tally->max)
        buf_printf(out, "  and %zu more, which --json lists\n", tally->changed - tally->max);
    buf_printf(out, "%zu of %zu decisions would change", tally->changed, tally->replayed);
    for (ReplayOutcome was = 0; was < OUTCOMES; was++)
        for (ReplayOutcome now = 0; now < OUTCOMES; now++)
            if (tally->by_outcomes[was][now]) {
                buf_printf(out, "%s%zu from %s to %s", separator, tally->by_outcomes[was][now],
                           outcome_word(was), outcome_word(now));
                separator = ", ";
            }
    buf_puts(out, ". Nothing was applied.\n");
}

bool changes_print(StoreReader *reader, const AuditOptions *options, Replay *replay, size_t max,
                   Error *error) {
    ChangeTally tally = {reader, replay, options->json, max};
    Query calls = options->query;
    calls.wanted[FIELD_EVENT] = "call";
    if (options->json)
        json_open(&reader->out, "changes", '[');
    bool done = reader_each(reader, &calls, replay_line, &tally, error);
    json_doc_clear(&tally.doc);
    if (options->json)
        buf_printf(&reader->out, "],\"replayed\":%zu,\"changed\":%zu", tally.replayed,
                   tally.changed);
    else
        put_totals(&reader->out, &tally);
    return done;
}
