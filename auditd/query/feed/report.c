#include "auditd/query/feed/report.h"

#include "auditd/query/confinement.h"
#include "auditd/query/reader.h"
#include "protocol/base/clock.h"
#include "protocol/json/splice.h"

#include <unistd.h>

static const char *const state_names[] = {
    [LOG_RUNNING] = "running", [LOG_SILENT] = "silent",     [LOG_STOPPED] = "stopped",
    [LOG_REMOVED] = "removed", [LOG_REPLACED] = "replaced", [LOG_BUNDLED] = "bundle"};

static void remark_on_line(const Feed *feed, int64_t line, const char *what) {
    int64_t number;
    const char *path = feed_locate(feed, line, &number);
    AUTO_FREE char *text = xprintf("%s: line %lld %s", path, (long long)number, what);
    reader_remark(text, "");
}

void report_lines(const Feed *feed) {
    VEC_EACH (damaged, &feed->damaged)
        remark_on_line(feed, damaged->line, damaged->why);
    if (feed->damaged_count > MAX_DAMAGED_LISTED) {
        AUTO_FREE char *more = xprintf("%lld more lines are damaged",
                                       (long long)feed->damaged_count - MAX_DAMAGED_LISTED);
        reader_remark(more, "");
    }
    VEC_EACH (line, &feed->unfinished)
        remark_on_line(feed, *line, "is the last, and was cut short; it is left out");
}

static void add_line(Buf *out, const Feed *feed, int64_t line, const char *why) {
    int64_t number;
    json_add_spliced(out, str("{"));
    json_add_text(out, "file", feed_locate(feed, line, &number));
    json_add_number(out, "line", (uint64_t)number);
    json_add_text(out, "problem", why);
    buf_putc(out, '}');
}

static void add_text_or_null(Buf *out, const char *key, const char *text) {
    if (text[0])
        json_add_text(out, key, text);
    else
        json_add_raw(out, key, str("null"));
}

static int64_t count_proven(const LogVerdict *log) {
    return log->proven - log->start;
}

static void add_altered(Buf *out, const FeedLog *log) {
    json_open(out, "altered", '[');
    VEC_EACH (seq, &log->altered) {
        json_put_comma(out);
        buf_printf(out, "%lld", (long long)*seq);
    }
    buf_putc(out, ']');
}

static void add_log(Buf *out, const LogVerdict *log) {
    const LogFacts *facts = &log->facts;
    json_add_spliced(out, str("{"));
    json_add_text(out, "log_id", log->log->id);
    add_text_or_null(out, "host", log->log->host);
    json_add_bool(out, "ok", !log->problem);
    json_add_text(out, "problem", log->problem);
    if (log->fault_from)
        json_add_number(out, "seq", (uint64_t)log->fault_from);
    if (log->fault_to)
        json_add_number(out, "last_seq", (uint64_t)log->fault_to);
    if (log->problem && log->log->altered.count > 0)
        add_altered(out, log->log);
    add_text_or_null(out, "last_seen",
                     facts->last_seen ? timestamp_format((uint64_t)facts->last_seen).text : "");
    add_text_or_null(out, "policy_sha256", facts->policy_sha256);
    json_add_text(out, "policy_version", facts->policy_version[0] ? facts->policy_version : NULL);
    json_add_text(out, "state", state_names[facts->state]);
    add_text_or_null(out, "key", log->has_key ? key_format(&log->key).text : "");
    json_add_number(out, "records", (uint64_t)log->records);
    json_add_number(out, "proven", (uint64_t)count_proven(log));
    json_add_number(out, "gap_count", (uint64_t)facts->gaps);
    if (log->ci)
        ci_source_add(out, log->ci);
    buf_putc(out, '}');
}

static void put_json(Buf *out, const Feed *feed, const FeedVerdict *verdict, const char *problem) {
    buf_puts(out, "{\"schema_version\":1");
    json_add_bool(out, "ok", !problem);
    json_add_text(out, "problem", problem);
    json_open(out, "logs", '[');
    VEC_EACH (log, &verdict->logs)
        add_log(out, log);
    buf_putc(out, ']');
    json_add_number(out, "damaged_count", (uint64_t)feed->damaged_count);
    json_open(out, "damaged", '[');
    VEC_EACH (damaged, &feed->damaged)
        add_line(out, feed, damaged->line, damaged->why);
    buf_putc(out, ']');
    json_open(out, "unfinished", '[');
    VEC_EACH (line, &feed->unfinished)
        add_line(out, feed, *line, NULL);
    buf_putc(out, ']');
    json_add_number(out, "unnamed", (uint64_t)verdict->unnamed);
    json_open(out, "unheard_keys", '[');
    VEC_EACH (key, &verdict->unheard) {
        json_put_comma(out);
        json_put_string(out, str(key_format(key).text));
    }
    buf_puts(out, "]}\n");
}

static void put_line(Buf *out, const char *format, ...) PRINTF(2, 3);
static void put_line(Buf *out, const char *format, ...) {
    SCOPED(Buf) line = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&line, format, arguments);
    va_end(arguments);
    buf_put_visible(out, buf_str(&line));
    buf_putc(out, '\n');
}

static void put_log(Buf *out, const LogVerdict *log) {
    const LogFacts *facts = &log->facts;
    put_line(out, "%-6s %s  %s  %s", log->problem ? "FAILED" : "OK",
             log->log->host[0] ? log->log->host : "-", log->log->id, state_names[facts->state]);
    if (log->problem)
        put_line(out, "       %s", log->problem);
    put_line(out, "       %lld of %lld records proven, last seen %s, policy %.12s%s%s",
             (long long)count_proven(log), (long long)log->records,
             facts->last_seen ? timestamp_format((uint64_t)facts->last_seen).text : "never",
             facts->policy_sha256[0] ? facts->policy_sha256 : "unknown",
             facts->policy_version[0] ? ", version " : "", facts->policy_version);
    if (facts->gaps > 0)
        put_line(out, "       The log itself records %lld gap%s", (long long)facts->gaps,
                 facts->gaps > 1 ? "s" : "");
    if (log->ci)
        ci_source_put(out, "       ", log->ci);
}

static void put_text(Buf *out, const FeedVerdict *verdict, const Trust *trust) {
    VEC_EACH (log, &verdict->logs)
        put_log(out, log);
    VEC_EACH (key, &verdict->unheard)
        put_line(out, "Nothing here is signed by the given key %s", key_format(key).text);
    if (verdict->logs.count > 0 && trust->key_count == 0)
        put_line(out, "The keys came from the feed itself. Use --key to check whose they are.");
}

static bool sum_up(const Feed *feed, const FeedVerdict *verdict, const Judging *judging,
                   Error *error) {
    SCOPED(Buf) text = {0};
    size_t failed = 0;
    const LogVerdict *first = NULL;
    VEC_EACH (log, &verdict->logs)
        if (log->problem && failed++ == 0)
            first = log;
    if (first)
        buf_printf(&text, "; %zu of %zu logs failed%s %s (%s): %s", failed, verdict->logs.count,
                   failed > 1 ? ", the first being" : ":", first->log->id, first->log->host,
                   first->problem);
    if (feed->damaged_count > 0)
        buf_printf(&text, "; %lld line%s damaged", (long long)feed->damaged_count,
                   feed->damaged_count > 1 ? "s are" : " is");
    if (verdict->unnamed > 0 && !judging->partial) {
        AUTO_FREE char *line = feed_name_line(feed, verdict->first_unnamed_line);
        buf_printf(&text, "; nothing proves the records that name no log: %lld, from %s on",
                   (long long)verdict->unnamed, line);
    }
    if (judging->max_silence_ms && verdict->unheard.count > 0)
        buf_printf(&text, "; %zu of the given keys signed nothing", verdict->unheard.count);
    if (verdict->logs.count == 0)
        buf_puts(&text, "; the feed has no log");
    return text.len == 0 || error_set(error, "%s", text.data + strlen("; "));
}

bool verify_feed(const AuditOptions *options, const Trust *trust, Buf *out, Error *error) {
    SCOPED(Feed) feed = {0};
    SCOPED(FeedVerdict) verdict = {0};
    const Judging judging = {trust, options->partial, (int64_t)clock_wall_ms(),
                             options->max_silence_ms};
    bool judged = feed_open(&feed, strings_list(&options->feeds), error) &&
                  query_confine(&(ChildStart){geteuid(), getegid()}, error) &&
                  feed_read(&feed, false, error) && feed_judge(&feed, &judging, &verdict, error);
    if (!judged) /* no log has been seen to its end */
        feed_verdict_clear(&verdict);
    bool ok = judged && sum_up(&feed, &verdict, &judging, error);
    report_lines(&feed);
    if (options->json)
        put_json(out, &feed, &verdict, ok ? NULL : error->text);
    else
        put_text(out, &verdict, trust);
    return ok;
}
