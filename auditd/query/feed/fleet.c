/* What shows only when a log is held against the other logs, and against the clock. */
#include "auditd/query/feed/judge.h"
#include "protocol/base/clock.h"
#include "protocol/config/forward.h"

#define MISSED_HEARTBEATS 3
/* A checkpoint follows its records within 5 seconds. The rest allows for machines' clocks. */
#define TAIL_MS 120000

static int compare_logs(const void *left, const void *right) {
    const LogVerdict *a = left, *b = right;
    int64_t older = a->facts.first_seen - b->facts.first_seen;
    return strcmp(a->log->host, b->log->host) ?: (older > 0) - (older < 0) ?: strcmp(a->log->id, b->log->id);
}

/* A feed that is copied while it grows ends in records whose checkpoint is yet to come. Any others
 * that no checkpoint covers have lost theirs, or were added. After a stop, only a new start can be
 * waiting, and its heartbeat is proven at once. */
static void judge_tail(LogVerdict *log, int64_t feed_end, int64_t now) {
    const int64_t earliest = log->facts.state == LOG_STOPPED
                                 ? MAX(log->facts.last_seen + 1, now - TAIL_MS)
                                 : feed_end - TAIL_MS;
    if (log->tail_from && (log->tail_earliest < earliest || log->tail_latest > now + TAIL_MS))
        verdict_blame(log, log->tail_from, "no checkpoint proves its records from %lld on",
                      (long long)log->tail_from);
}

/* `later` has the next log of each state folder, and gets this one. */
static void judge_succession(LogVerdict *log, Map *later) {
    SCOPED(Buf) place = {0};
    if (log->log->in_bundle || log->ci ||
        str_equal(hash_str(&log->facts.state_dir), hash_str(&(Hash){0})))
        return;
    buf_put(&place, hash_str(&log->facts.state_dir));
    buf_puts(&place, log->log->host);
    const LogVerdict *next = map_put(later, buf_str(&place), log);
    if (!next || next->facts.first_seen < log->facts.last_seen)
        return;
    log->facts.state = LOG_REPLACED;
    verdict_blame(log, 0, "it was replaced: at %s its state folder began the log %s",
                  timestamp_format((uint64_t)next->facts.first_seen).text, next->log->id);
}

static void judge_silence(LogVerdict *log, const Judging *judging) {
    LogFacts *facts = &log->facts;
    int64_t quiet_ms = judging->now - facts->last_seen;
    int64_t every_ms = facts->heartbeat_ms ?: (int64_t)USUAL_HEARTBEAT_SECONDS * 1000;
    if (log->log->in_bundle)
        facts->state = LOG_BUNDLED;
    if (facts->state == LOG_RUNNING && quiet_ms > MISSED_HEARTBEATS * every_ms)
        facts->state = LOG_SILENT;
    if (judging->max_silence_ms && quiet_ms > judging->max_silence_ms && !log->log->in_bundle &&
        !(log->ci && facts->state == LOG_STOPPED))
        verdict_blame(log, 0, "it has been silent since %s",
                      timestamp_format((uint64_t)facts->last_seen).text);
}

void fleet_judge(FeedVerdict *verdict, const Judging *judging) {
    SCOPED(Map) later = {0};
    int64_t feed_end = 1;
    if (verdict->logs.count > 0)
        qsort(verdict->logs.data, verdict->logs.count, sizeof(LogVerdict), compare_logs);
    VEC_EACH (log, &verdict->logs)
        if (!log->problem)
            feed_end = MAX(feed_end, MIN(log->facts.last_seen, judging->now));
    for (size_t i = verdict->logs.count; i-- > 0;) {
        LogVerdict *log = &verdict->logs.data[i];
        judge_tail(log, MAX(feed_end, TAIL_MS + 1), judging->now);
        judge_succession(log, &later);
        judge_silence(log, judging);
    }
}
