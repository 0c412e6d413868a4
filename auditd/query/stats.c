#include "auditd/query/stats.h"

#include "auditd/db/record.h"
#include "protocol/base/map.h"
#include "protocol/json/splice.h"

#include <math.h>

#define STATS_FORMAT 1
#define FLAG_ONE_IN 1000
#define TIMEOUT_MARGIN 1.2
#define MAX_NAME_WIDTH 60

static const char *const layers[] = {"connect", "start", "idle", "call", "run", "other"};
static const unsigned percents[] = {50, 95, 99};

typedef VEC(float) Durations;

typedef struct StatsGroup {
    char *name, *server; /* the server only by tool */
    uint64_t calls, ok, refusals, prompts, errors, timeouts, by_layer[COUNT(layers)];
    /* Of calls that were sent. Those that waited for a person count only if there is no other. */
    Durations prompt_free, prompted;
} StatsGroup;

typedef struct Stats {
    const char *by; /* tool, server, user, run, workspace, host or log */
    Map by_name;
    VEC(StatsGroup *) groups;
    Buf key;
    JsonDoc doc;
} Stats;

static void stats_clear(Stats *stats) {
    VEC_EACH (each, &stats->groups) {
        free((*each)->name);
        free((*each)->server);
        vec_clear(&(*each)->prompt_free);
        vec_clear(&(*each)->prompted);
    }
    map_free_values(&stats->by_name);
    vec_clear(&stats->groups);
    buf_clear(&stats->key);
    json_doc_clear(&stats->doc);
}
DEFINE_SCOPED(Stats, stats_clear)

static StatsGroup *group_of(Stats *stats, const Json *record) {
    SCOPED(Buf) scratch = {0};
    bool by_tool = streq(stats->by, "tool");
    const Json *server = by_tool ? json_get(record, "server") : NULL;
    const Json *name = by_tool                    ? json_get(record, "tool_name")
                       : streq(stats->by, "run")  ? json_get(record, "session_id")
                       : streq(stats->by, "log")  ? json_get(record, "log_id")
                       : streq(stats->by, "host") ? record_host(record)
                                                  : json_get(record, stats->by);
    buf_resize(&stats->key, 0);
    buf_put(&stats->key, json_raw(server));
    buf_put(&stats->key, json_raw(name));
    StatsGroup *group = map_get(&stats->by_name, buf_str(&stats->key));
    if (!group) {
        group = *vec_push(&stats->groups, NEW(StatsGroup));
        group->name = str_dup(json_string(name, &scratch));
        group->server = json_cstring(server);
        map_put(&stats->by_name, buf_str(&stats->key), group);
    }
    return group;
}

static void stats_add(Stats *stats, const Json *record) {
    const Json *result = json_get(record, "result"), *status = json_get(result, "status");
    const Json *check = json_get(record, "permission_check");
    bool by_person = json_string_is(json_get(check, "decided_by"), "person");
    bool waits = json_string_is(status, "needs_approval");
    StatsGroup *group = group_of(stats, record);
    group->calls++;
    group->prompts += by_person || waits;
    if (json_string_is(status, "ok")) {
        group->ok++;
    } else if (waits || json_string_is(status, "denied")) {
        group->refusals++;
    } else if (json_string_is(status, "timeout")) {
        size_t layer = 0;
        while (layer + 1 < COUNT(layers) &&
               !json_string_is(json_get(result, "timeout"), layers[layer]))
            layer++;
        group->timeouts++;
        group->by_layer[layer]++;
    } else {
        group->errors++;
    }
    double ms = json_double(json_get(result, "duration_ms"), -1);
    if (ms >= 0 && json_is_true(json_get(result, "sent")))
        vec_push(by_person ? &group->prompted : &group->prompt_free, (float)ms);
}

static int compare_floats(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static int compare_groups(const void *left, const void *right) {
    const StatsGroup *a = *(StatsGroup *const *)left, *b = *(StatsGroup *const *)right;
    if (a->calls != b->calls)
        return a->calls > b->calls ? -1 : 1;
    int order = str_compare(str(a->server), str(b->server));
    return order ? order : strcmp(a->name, b->name);
}

static Durations *timed(StatsGroup *group) {
    return group->prompt_free.count ? &group->prompt_free : &group->prompted;
}

static void stats_sort(Stats *stats) {
    VEC_EACH (group, &stats->groups)
        if (timed(*group)->count)
            qsort(timed(*group)->data, timed(*group)->count, sizeof(float), compare_floats);
    if (stats->groups.count)
        qsort(stats->groups.data, stats->groups.count, sizeof(StatsGroup *), compare_groups);
}

/* By nearest rank, so it is a time that some call took. */
static double percentile(const Durations *sorted, unsigned percent) {
    return sorted->data[(sorted->count * percent + 99) / 100 - 1];
}

/* In seconds, as the config has it, and rounded up to a tenth. */
static double suggested_timeout(const Durations *sorted) {
    return (floor(percentile(sorted, 99) * TIMEOUT_MARGIN / 100) + 1) / 10;
}

static bool is_flagged(const StatsGroup *group) {
    return group->timeouts * FLAG_ONE_IN > group->calls;
}

static void put_group_json(Buf *out, const char *by, StatsGroup *group) {
    json_add_spliced(out, str("{"));
    json_add_text(out, "server", group->server);
    json_add_text(out, by, group->name);
    json_add_number(out, "calls", group->calls);
    json_add_number(out, "ok", group->ok);
    json_add_number(out, "refusals", group->refusals);
    json_add_number(out, "errors", group->errors);
    json_add_number(out, "timeouts", group->timeouts);
    json_add_number(out, "prompts", group->prompts);
    json_open(out, "timeouts_by_layer", '{');
    for (size_t i = 0; i < COUNT(layers); i++)
        if (group->by_layer[i])
            json_add_number(out, layers[i], group->by_layer[i]);
    buf_putc(out, '}');
    json_add_bool(out, "flagged", is_flagged(group));
    json_add_number(out, "timed", timed(group)->count);
    if (timed(group)->count) {
        for (size_t i = 0; i < COUNT(percents); i++)
            buf_printf(out, ",\"p%u_ms\":%.3f", percents[i], percentile(timed(group), percents[i]));
        buf_printf(out, ",\"suggested_timeout\":%.1f", suggested_timeout(timed(group)));
    }
    buf_putc(out, '}');
}

static void stats_put_json(Buf *out, Stats *stats) {
    stats_sort(stats);
    buf_putc(out, '{');
    json_add_number(out, "schema_version", STATS_FORMAT);
    json_add_text(out, "by", stats->by);
    json_open(out, "groups", '[');
    VEC_EACH (group, &stats->groups)
        put_group_json(out, stats->by, *group);
    buf_puts(out, "]}");
}

static char *label_of(const StatsGroup *group) {
    SCOPED(Buf) label = {0};
    buf_put_visible(&label, str(group->server));
    buf_puts(&label, group->server ? "/" : "");
    buf_put_visible(&label, str(group->name[0] ? group->name : "-"));
    return buf_take(&label);
}

static void put_row(Buf *out, StatsGroup *group, int width) {
    AUTO_FREE char *label = label_of(group);
    buf_printf(out, "%-*s %7llu %7llu %7llu %8llu", width, label, (unsigned long long)group->calls,
               (unsigned long long)group->refusals, (unsigned long long)group->errors,
               (unsigned long long)group->timeouts);
    if (timed(group)->count) {
        for (size_t i = 0; i < COUNT(percents); i++)
            buf_printf(out, " %8.1f", percentile(timed(group), percents[i]));
        buf_printf(out, " %7.1f s", suggested_timeout(timed(group)));
    } else {
        buf_printf(out, " %8s %8s %8s %9s", "-", "-", "-", "-");
    }
    buf_puts(out, is_flagged(group) ? "  !\n" : "\n");
}

static void put_timeouts(Buf *out, const StatsGroup *group) {
    AUTO_FREE char *label = label_of(group);
    const char *separator = ": ";
    buf_printf(out, "%s %s", is_flagged(group) ? "!" : " ", label);
    for (size_t i = 0; i < COUNT(layers); i++)
        if (group->by_layer[i]) {
            buf_printf(out, "%s%s %llu", separator, layers[i],
                       (unsigned long long)group->by_layer[i]);
            separator = ", ";
        }
    buf_puts(out, is_flagged(group) ? " (over 1 call in 1,000 times out)\n" : "\n");
}

static void put_table(Buf *out, Stats *stats) {
    const char *heading = "\nTimeouts by layer\n";
    size_t width = strlen(stats->by);
    stats_sort(stats);
    VEC_EACH (group, &stats->groups) {
        AUTO_FREE char *label = label_of(*group);
        width = MAX(width, MIN(strlen(label), MAX_NAME_WIDTH));
    }
    buf_printf(out, "%-*s %7s %7s %7s %8s %8s %8s %8s %9s\n", (int)width, stats->by, "calls",
               "refused", "errors", "timeouts", "P50 ms", "P95 ms", "P99 ms", "suggested");
    VEC_EACH (group, &stats->groups)
        put_row(out, *group, (int)width);
    VEC_EACH (group, &stats->groups)
        if ((*group)->timeouts) {
            buf_puts(out, steal(&heading));
            put_timeouts(out, *group);
        }
}

static bool add_line(void *context, Str line, Error *error) {
    Stats *stats = context;
    const Json *record = record_parse(&stats->doc, line, error);
    if (record)
        stats_add(stats, record);
    return record;
}

bool stats(StoreReader *reader, const AuditOptions *options, Error *error) {
    SCOPED(Stats) all = {.by = options->by ?: "tool"};
    Query calls = options->query;
    calls.wanted[FIELD_EVENT] = "call";
    if (!reader_each(reader, &calls, add_line, &all, error))
        return false;
    if (options->json) {
        stats_put_json(&reader->out, &all);
        buf_putc(&reader->out, '\n');
    } else {
        put_table(&reader->out, &all);
    }
    return true;
}
