#include "supervisor/cli/monitoring/prometheus.h"

#include "protocol/ipc/call_status.h"
#include "protocol/ipc/health.h"
#include "protocol/ipc/histogram.h"
#include "supervisor/cli/monitoring/problems.h"
#include "supervisor/cli/output.h"

/* A metric whose samples are being written. */
typedef struct Family {
    Buf *out;
    const char *name;
} Family;

static Family family(Buf *out, const char *type, const char *name, const char *help) {
    buf_printf(out, "# HELP postern_%s %s\n# TYPE postern_%s %s\n", name, help, name, type);
    return (Family){out, name};
}

static void put_label_value(Buf *out, const char *value) {
    for (const char *at = value; *at; at++) {
        if (*at == '"' || *at == '\\' || *at == '\n')
            buf_putc(out, '\\');
        buf_putc(out, (char)(*at == '\n' ? 'n' : *at));
    }
}

/* `labels` are names and values in turn. */
static void sample(Family metric, List labels, double value) {
    buf_printf(metric.out, "postern_%s", metric.name);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        buf_printf(metric.out, "%c%s=\"", i ? ',' : '{', labels[i]);
        put_label_value(metric.out, labels[i + 1]);
        buf_puts(metric.out, labels[i + 2] ? "\"" : "\"}");
    }
    buf_printf(metric.out, " %.15g\n", value);
}

static double number(const Json *object, const char *key) {
    return json_double(json_get(object, key), 0);
}

static void gauge(Buf *out, const char *name, const char *help, double value) {
    sample(family(out, "gauge", name, help), NULL, value);
}

static size_t count_where(const Json *items, const char *key, const char *value) {
    size_t count = 0;
    JSON_EACH (item, items)
        count += json_string_is(json_get(item, key), value);
    return count;
}

static void put_histogram(Buf *out, const char *name, const char *help, const Json *histogram) {
    static const int bounds[] = {BUCKET_BOUNDS_MS};
    const Json *buckets = json_get(histogram, "buckets"), *bucket = json_first(buckets, JSON_ARRAY);
    double count = 0;
    family(out, "histogram", name, help);
    for (size_t i = 0; i < BUCKETS; i++, bucket = bucket ? json_after(buckets, bucket) : NULL) {
        AUTO_FREE char *bound = i < COUNT(bounds) ? xprintf("%g", bounds[i] / 1000.0) : NULL;
        count += json_double(bucket, 0);
        buf_printf(out, "postern_%s_bucket{le=\"%s\"} %.15g\n", name, bound ?: "+Inf", count);
    }
    buf_printf(out, "postern_%s_sum %.15g\npostern_%s_count %.15g\n", name,
               number(histogram, "sum_us") / 1e6, name, count);
}

static void put_calls(Buf *out, const Json *counts) {
    Family metric = family(out, "counter", "calls_total", "Calls that have ended.");
    LIST_EACH (status, status_names)
        sample(metric, LIST("status", status), number(json_get(counts, "calls"), status));
    metric = family(out, "counter", "server_calls_total", "The same calls, by server.");
    JSON_EACH_MEMBER (key, calls, json_get(counts, "servers")) {
        AUTO_FREE char *server = json_cstring(key);
        LIST_EACH (status, server ? status_names : NULL)
            sample(metric, LIST("server", server, "status", status), number(calls, status));
    }
    metric = family(out, "counter", "refusals_total", "Denied calls, by what decided.");
    JSON_EACH_MEMBER (key, count, json_get(counts, "refusals")) {
        AUTO_FREE char *decider = json_cstring(key);
        if (decider)
            sample(metric, LIST("decided_by", decider), json_double(count, 0));
    }
    put_histogram(out, "call_duration_seconds", "How long calls took, less waits for a person.",
                  json_get(counts, "duration"));
    put_histogram(out, "call_wait_seconds", "How long calls waited for a person, if they did.",
                  json_get(counts, "wait"));
}

/* Without `counts` they are all zero. */
static void put_counters(Buf *out, const Json *counts) {
    put_calls(out, counts);
    Family metric = family(out, "counter", "sandbox_refusals_total",
                           "Connections, programs and writes that were refused inside sandboxes.");
    LIST_EACH (kind, LIST("host", "program", "file"))
        sample(metric, LIST("kind", kind), number(counts, kind));
    metric = family(out, "counter", "approvals_total", "Decisions that people made.");
    LIST_EACH (decision, LIST("approve", "deny"))
        sample(metric, LIST("decision", decision), number(counts, decision));
    sample(family(out, "counter", "log_records_total", "Records that were put on disk."), NULL,
           number(counts, "records"));
    sample(family(out, "counter", "log_gaps_total", "Records that say others may be missing."),
           NULL, number(counts, "gaps"));
}

static void put_collectors(Buf *out, const Json *collectors) {
    static const struct {
        const char *type, *name, *key, *help;
    } metrics[] = {
        {"gauge", "forward_up", NULL, "Whether delivery to the collector works."},
        {"gauge", "forward_lag_records", "lag", "Records that the collector lacks."},
        {"gauge", "forward_lag_seconds", "lag_seconds", "The age of the oldest of those."},
        {"counter", "forward_pruned_total", "pruned", "Records pruned before their delivery."},
        {"counter", "forward_rejected_total", "rejected", "Messages that it refused for good."},
    };
    SCOPED(Strings) texts = {0};
    for (size_t i = 0; i < COUNT(metrics) && json_first(collectors, JSON_ARRAY); i++) {
        const Family metric = family(out, metrics[i].type, metrics[i].name, metrics[i].help);
        JSON_EACH (collector, collectors)
            sample(metric, LIST("collector", member_text(&texts, collector, "name")),
                   metrics[i].key ? number(collector, metrics[i].key)
                                  : json_string_is(json_get(collector, "state"), "ok"));
    }
}

static void put_running(Buf *out, const Json *status) {
    const Json *audit = json_get(status, "audit"), *pending = json_get(status, "pending");
    double sessions = 0, open_calls = 0;
    JSON_EACH (run, json_get(status, "runs")) {
        sessions++;
        open_calls += number(run, "open_calls");
    }
    gauge(out, "draining", "Whether a stop waits for running agents.",
          json_is_true(json_get(status, "draining")));
    gauge(out, "sessions", "Agents and commands that are connected.", sessions);
    gauge(out, "open_calls", "Calls that have not ended.", open_calls);
    if (pending) {
        gauge(out, "pending_approvals", "Requests that wait for a person.",
              number(pending, "count"));
        gauge(out, "pending_approval_age_seconds", "The age of the oldest of those.",
              number(pending, "oldest_seconds"));
    }
    Family metric = family(out, "gauge", "servers", "Servers of open workspaces, by state.");
    LIST_EACH (state, LIST("ready", "starting", "stopped", "failed", "off"))
        sample(metric, LIST("state", state),
               (double)count_where(json_get(status, "servers"), "state", state));
    gauge(out, "log_recording", "Whether the audit log is written. If not, calls are refused.",
          json_is_true(json_get(audit, "recording")));
    metric = family(out, "gauge", "log_state", "1 for the state that the audit log is in.");
    for (HealthState state = HEALTH_OK; state < HEALTH_STATES; state++)
        sample(metric, LIST("state", health_state_name(state)),
               json_string_is(json_get(audit, "state"), health_state_name(state)));
    put_collectors(out, json_get(status, "collectors"));
}

void prometheus_put(Buf *out, const Json *status) {
    SCOPED(Strings) texts = {0};
    const bool running = json_is_true(json_get(status, "running"));
    gauge(out, "up", "Whether a supervisor runs.", running);
    sample(family(out, "gauge", "info", "Postern's version, and the policy in force."),
           LIST("version", POSTERN_VERSION, "policy_sha256",
                member_text(&texts, status, "policy_sha256"), "policy_version",
                member_text(&texts, status, "policy_version")),
           1);
    const Family metric = family(out, "gauge", "problems", "What needs a person, by kind.");
    for (size_t i = 0; i < PROBLEM_KINDS; i++)
        sample(metric, LIST("kind", problem_names[i]),
               (double)count_where(json_get(status, "problems"), "kind", problem_names[i]));
    if (running)
        put_running(out, status);
    /* The next supervisor counts from zero. But zeros for an auditd that is only slow to answer
     * would pass for a reset, and all its calls would be counted twice. */
    if (!running || json_get(status, "counts"))
        put_counters(out, json_get(status, "counts"));
}
