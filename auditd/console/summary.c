/* Counts of the calls in one slice. The page adds slices up, for its charts, menus and runs. */
#include "auditd/console/slice.h"
#include "protocol/base/map.h"

#include <math.h>

#define BARS 64
/* A duration of N microseconds is in bin floor(BINS_PER_DOUBLING * log2(N)). */
#define BINS_PER_DOUBLING 8
#define BINS ((size_t)40 * BINS_PER_DOUBLING)
#define ENOUGH_GROUPS 2000

typedef enum Column {
    COLUMN_SERVER,
    COLUMN_TOOL,
    COLUMN_APPROVER,
    COLUMN_USER,
    COLUMN_WORKSPACE,
    COLUMN_RUN,
    COLUMN_TIME,
    COLUMN_STATUS,
    COLUMN_EFFECT,
    COLUMN_DURATION,
} Column;

static const char *const facet_names[COLUMN_RUN] = {"server", "tool", "approver", "user",
                                                    "workspace"};

typedef struct CallCounts {
    uint64_t calls, refused, failed, changes;
    int64_t earliest, latest;
} CallCounts;

typedef struct SliceSummary {
    int64_t start, step; /* of the bars, in ms */
    bool by_run;
    CallCounts total, bars[BARS];
    uint32_t durations[BARS][BINS];
    Map facets[COLUMN_RUN], runs;
    size_t groups;
    Buf key;
} SliceSummary;

static void summary_free(SliceSummary *summary) {
    for (size_t i = 0; i < COUNT(summary->facets); i++)
        map_free_values(&summary->facets[i]);
    map_free_values(&summary->runs);
    buf_clear(&summary->key);
    free(summary);
}
DEFINE_AUTO(SliceSummary, summary_free)

static void tally_add(CallCounts *tally, const CallCounts *call) {
    tally->earliest = tally->calls ? MIN(tally->earliest, call->earliest) : call->earliest;
    tally->latest = MAX(tally->latest, call->latest);
    tally->calls++;
    tally->refused += call->refused;
    tally->failed += call->failed;
    tally->changes += call->changes;
}

static void group_add(SliceSummary *summary, Map *groups, Str key, const CallCounts *call) {
    CallCounts *tally = map_get(groups, key);
    if (!tally) {
        map_put(groups, key, tally = NEW(CallCounts));
        summary->groups++;
    }
    tally_add(tally, call);
}

/* A run's name is its own only for one user in one workspace. */
static Str run_key(Buf *key, const Rows *row) {
    buf_resize(key, 0);
    buf_printf(key, "%s\n%s\n%s", rows_text(row, COLUMN_RUN), rows_text(row, COLUMN_USER),
               rows_text(row, COLUMN_WORKSPACE));
    return buf_str(key);
}

static bool count_call(void *context, const Found *found, bool *full, Error *error) {
    SliceSummary *summary = context;
    SCOPED(Rows)
    row = database_query(console.audit_log,
                         "SELECT server, tool, approver, user, workspace, run, time, status,"
                         " effect, duration_us FROM records WHERE seq = ?",
                         VALUES(SQL_INT(found->seq)), error);
    if (!rows_next(&row))
        return !row.failed;
    const char *status = rows_text(&row, COLUMN_STATUS);
    int64_t time = rows_int(&row, COLUMN_TIME), duration = rows_int(&row, COLUMN_DURATION);
    bool refused = list_has(LIST("denied", "needs_approval", "invalid_arguments"), status);
    const CallCounts call = {.refused = refused,
                             .failed = !refused && !streq(status, "ok"),
                             .changes = !list_has(LIST("none", ""), rows_text(&row, COLUMN_EFFECT)),
                             .earliest = time,
                             .latest = time};
    tally_add(&summary->total, &call);
    if (summary->by_run)
        group_add(summary, &summary->runs, run_key(&summary->key, &row), &call);
    for (int i = 0; i < COLUMN_RUN; i++)
        if (rows_bytes(&row, i).len)
            group_add(summary, &summary->facets[i], rows_bytes(&row, i), &call);

    size_t bar = time < summary->start ? 0 : (size_t)((time - summary->start) / summary->step);
    bar = MIN(bar, BARS - 1);
    tally_add(&summary->bars[bar], &call);
    if (!refused && duration > 0) {
        size_t bin = (size_t)(BINS_PER_DOUBLING * log2((double)duration));
        summary->durations[bar][MIN(bin, BINS - 1)]++;
    }
    *full = summary->groups >= ENOUGH_GROUPS;
    return true;
}

static void put_tally(Str name, void *value, void *context) {
    const CallCounts *tally = value;
    Buf *out = context;
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_string(out, "name", name);
    json_add_number(out, "calls", tally->calls);
    json_add_number(out, "refused", tally->refused);
    json_add_number(out, "failed", tally->failed);
    json_add_number(out, "changes", tally->changes);
    json_add_number(out, "earliest", (uint64_t)tally->earliest);
    json_add_number(out, "latest", (uint64_t)tally->latest);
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
        if (summary->bars[bar].calls)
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
    if (!slice_run(asked, LIST("start", "step", "by"), count_call, summary, &out))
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
