/* Counts of the records in one slice. The page adds slices up, for its charts, menus and runs. */
#include "auditd/console/slice.h"
#include "auditd/console/topics.h"
#include "auditd/db/record.h"
#include "protocol/base/map.h"

#include <math.h>

#define BARS 64
/* A duration of N microseconds is in bin floor(BINS_PER_DOUBLING * log2(N)). */
#define BINS_PER_DOUBLING 8
#define BINS ((size_t)40 * BINS_PER_DOUBLING)
#define ENOUGH_GROUPS 2000
#define PROMPT_BYTES 200

static const char *const facet_names[] = {"server", "tool",      "approver",
                                          "user",   "workspace", "host"};
#define MENU_FACETS COUNT(facet_names)

typedef struct Counts {
    uint64_t records, calls;
    uint64_t refused, failed, changes; /* of the calls */
    uint64_t connections, stopped;     /* `stopped` is what else was refused */
    int64_t earliest, latest;
    char caller[64], prompt[PROMPT_BYTES]; /* a run's: who came over HTTP, and its first prompt */
} Counts;

typedef struct SliceSummary {
    int64_t start, step; /* of the bars, in ms */
    bool by_run;
    Counts total, bars[BARS];
    uint32_t durations[BARS][BINS];
    Map facets[MENU_FACETS], runs;
    size_t groups;
    Buf key, scratch;
    JsonDoc doc;
} SliceSummary;

static void summary_free(SliceSummary *summary) {
    for (size_t i = 0; i < COUNT(summary->facets); i++)
        map_free_values(&summary->facets[i]);
    map_free_values(&summary->runs);
    buf_clear(&summary->key);
    buf_clear(&summary->scratch);
    json_doc_clear(&summary->doc);
    free(summary);
}
DEFINE_AUTO(SliceSummary, summary_free)

static void tally_add(Counts *tally, const Counts *one) {
    tally->earliest = tally->records ? MIN(tally->earliest, one->earliest) : one->earliest;
    tally->latest = MAX(tally->latest, one->latest);
    tally->records++;
    tally->calls += one->calls;
    tally->refused += one->refused;
    tally->failed += one->failed;
    tally->changes += one->changes;
    tally->connections += one->connections;
    tally->stopped += one->stopped;
}

static Counts *group_add(SliceSummary *summary, Map *groups, Str key, const Counts *one) {
    Counts *tally = map_get(groups, key);
    if (!tally) {
        map_put(groups, key, tally = NEW(Counts));
        summary->groups++;
    }
    tally_add(tally, one);
    return tally;
}

static void count_mention(void *context, const Mention *mention) {
    Counts *one = context;
    if (mention->topic == TOPIC_HOSTS)
        one->connections += mention->count - mention->failed;
    else if (mention->topic == TOPIC_REFUSALS)
        one->stopped += mention->count;
}

static void keep_start(char *to, size_t size, const Json *text, Buf *scratch) {
    if (text)
        snprintf(to, size, "%.*s", STR_FORMAT(str_head(json_string(text, scratch), size - 1)));
}

/* A run's name is its own only for one account in one workspace. Slices are read newest first. */
static void count_run(SliceSummary *summary, const Json *record, const Counts *one) {
    const Json *account = json_get(record, "account"), *user = json_get(record, "user");
    Buf *key = &summary->key, *scratch = &summary->scratch;
    buf_resize(key, 0);
    buf_put(key, json_string(json_get(record, "session_id"), scratch));
    if (!key->len)
        return;
    buf_putc(key, '\n');
    buf_put(key, json_string(account ?: user, scratch));
    buf_putc(key, '\n');
    buf_put(key, json_string(json_get(record, "workspace"), scratch));
    Counts *run = group_add(summary, &summary->runs, buf_str(key), one);
    keep_start(run->caller, sizeof(run->caller), account ? user : NULL, scratch);
    keep_start(run->prompt, sizeof(run->prompt), json_get(record, "prompt"), scratch);
}

static void count_facets(SliceSummary *summary, const Json *record, const Counts *one) {
    const Json *const values[MENU_FACETS] = {
        json_get(record, "server"),
        json_get(record, "tool_name"),
        json_get(json_get(record, "permission_check") ?: record, "approver"),
        json_get(record, "user"),
        json_get(record, "workspace"),
        record_host(record)};
    for (size_t i = 0; i < MENU_FACETS; i++) {
        Str value = json_string(values[i], &summary->scratch);
        if (value.len)
            group_add(summary, &summary->facets[i], value, one);
    }
}

static Counts counts_of(const Json *record, int64_t time) {
    Counts one = {.earliest = time, .latest = time};
    if (!json_string_is(json_get(record, "event"), "call")) {
        topics_visit(record, count_mention, &one);
        return one;
    }
    const Json *status = json_get(json_get(record, "result"), "status");
    const Json *effect = json_get(json_get(record, "side_effect"), "type");
    one.calls = 1;
    one.refused = status_is_refusal(status);
    one.failed = !one.refused && !json_string_is(status, "ok");
    one.changes = effect && !json_string_is(effect, "none");
    return one;
}

/* One that cannot be read is marked in the list, and not counted. */
static bool count_record(void *context, const Found *found, bool *full, Error *error UNUSED) {
    SliceSummary *summary = context;
    const Json *record = record_parse(&summary->doc, found->line, IGNORE_ERROR);
    if (!record)
        return true;
    const Counts one = counts_of(record, found->time);
    tally_add(&summary->total, &one);
    if (summary->by_run)
        count_run(summary, record, &one);
    count_facets(summary, record, &one);

    const int64_t since_start = MAX(found->time - summary->start, 0);
    const size_t bar = MIN((size_t)(since_start / summary->step), BARS - 1);
    tally_add(&summary->bars[bar], &one);
    if (one.calls && !one.refused && found->duration > 0) {
        size_t bin = (size_t)(BINS_PER_DOUBLING * log2((double)found->duration));
        summary->durations[bar][MIN(bin, BINS - 1)]++;
    }
    *full = summary->groups >= ENOUGH_GROUPS;
    return true;
}

static void put_tally(Str name, void *value, void *context) {
    const Counts *tally = value;
    Buf *out = context;
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_string(out, "name", name);
    json_add_number(out, "records", tally->records);
    json_add_number(out, "calls", tally->calls);
    json_add_number(out, "refused", tally->refused);
    json_add_number(out, "failed", tally->failed);
    json_add_number(out, "changes", tally->changes);
    json_add_number(out, "connections", tally->connections);
    json_add_number(out, "stopped", tally->stopped);
    json_add_number(out, "earliest", (uint64_t)tally->earliest);
    json_add_number(out, "latest", (uint64_t)tally->latest);
    json_add_text(out, "caller", tally->caller[0] ? tally->caller : NULL);
    json_add_text(out, "prompt", tally->prompt[0] ? tally->prompt : NULL);
    buf_putc(out, '}');
}

static void add_groups(Buf *out, const char *name, const Map *groups) {
    json_open(out, name, '[');
    map_each(groups, put_tally, out);
    buf_putc(out, ']');
}

/* Each bar as a tally named by its number, and `durations` as [bar, microseconds, calls]. */
static void add_bars(Buf *out, SliceSummary *summary) {
    json_open(out, "bar", '[');
    for (size_t bar = 0; bar < BARS; bar++) {
        AUTO_FREE char *name = xprintf("%zu", bar);
        if (summary->bars[bar].records)
            put_tally(str(name), &summary->bars[bar], out);
    }
    buf_puts(out, "]},\"durations\":[");
    for (size_t bar = 0; bar < BARS; bar++) {
        for (size_t bin = 0; bin < BINS; bin++) {
            if (!summary->durations[bar][bin])
                continue;
            json_put_comma(out);
            buf_printf(out, "[%zu,%.0f,%u]", bar, exp2(((double)bin + 0.5) / BINS_PER_DOUBLING),
                       summary->durations[bar][bin]);
        }
    }
    buf_putc(out, ']');
}

void serve_summary(PageRequest *asked) {
    AUTO(SliceSummary) *summary = NEW(SliceSummary);
    SCOPED(Buf) out = {0};
    summary->start = MAX(parameter_number(asked, "start"), 0);
    summary->step = MAX(parameter_number(asked, "step"), 1);
    summary->by_run = streq(parameter_text(asked, "by"), "run");
    buf_putc(&out, '{');
    if (!slice_run(asked, LIST("start", "step", "by"), count_record, summary, &out))
        return;
    json_open(&out, "groups", '{');
    json_open(&out, "all", '[');
    put_tally(str(""), &summary->total, &out);
    buf_putc(&out, ']');
    for (size_t i = 0; i < COUNT(summary->facets); i++)
        add_groups(&out, facet_names[i], &summary->facets[i]);
    add_groups(&out, "run", &summary->runs);
    add_bars(&out, summary);
    buf_putc(&out, '}');
    reply_json(asked->request, &out);
}
