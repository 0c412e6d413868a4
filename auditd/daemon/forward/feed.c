#include "auditd/daemon/forward/feed.h"

#include "auditd/daemon/forward/batch.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/log.h"
#include "protocol/config/forward.h"
#include "protocol/ipc/link.h"
#include "protocol/json/splice.h"

#define GATHER_MS 100
#define CHECKPOINT_EVERY_MS 5000
#define SAVE_EVERY_MS 1000
#define RETRY_FIRST_MS 125
#define RETRY_MAX_DOUBLINGS 6
#define MAX_ASKED_WAIT_MS 300000
/* Well within the time that the supervisor gives a child to exit. */
#define FINISH_MS 3000

typedef struct FeedGap {
    int64_t first, last;
    bool damaged; /* else pruned */
} FeedGap;

typedef struct Feed {
    TAILQ_ENTRY(Feed) entry;
    Feeds *feeds;
    WriteQueue *write_queue;
    char *name;
    Link *connector;
    Cursor cursor;
    Batcher batcher;
    VEC(FeedGap) gaps; /* records that are gone, between the cursor and the batcher */
    Timer *send, *checkpoint, *save;
    uint64_t failures; /* that this connector has reported */
    unsigned setbacks; /* since the last delivery */
    bool loaded, off, busy, catching_up, finishing, given_up;
    Error problem;
    uint64_t problem_time;
} Feed;

static void note_problem(Feed *feed, const char *problem, bool is_news) {
    if (is_news)
        log_line("collector %s: %s", feed->name, problem);
    error_set(&feed->problem, "%s", problem);
    feed->problem_time = clock_wall_ms();
}

static void start_over(Feed *feed) {
    batcher_rewind(&feed->batcher, feed->cursor.at);
    vec_clear(&feed->gaps);
    timer_stop(feed->checkpoint);
    feed->busy = false;
}

/* Partly random, so that a fleet does not come back to its collector all at once. */
static uint64_t retry_pause(unsigned setbacks) {
    uint64_t max = (uint64_t)RETRY_FIRST_MS << MIN(setbacks, RETRY_MAX_DOUBLINGS), chance;
    random_fill(&chance, sizeof(chance));
    return max - chance % (max / 2);
}

static void set_back(Feed *feed, const char *problem, uint64_t wait_ms) {
    uint64_t pause = retry_pause(feed->setbacks);
    note_problem(feed, problem, feed->setbacks++ == 0);
    start_over(feed);
    feed->given_up = feed->finishing;
    timer_start(feed->send, MAX(pause, MIN(wait_ms, MAX_ASKED_WAIT_MS)));
}

static void on_save(void *context) {
    Feed *feed = context;
    Error error;
    if (!cursor_save(&feed->cursor, feed->write_queue, feed->name, &error))
        log_line("collector %s: its cursor is not saved: %s", feed->name, error.text);
}

static void save_soon(Feed *feed) {
    if (!timer_running(feed->save))
        timer_start(feed->save, SAVE_EVERY_MS);
}

/* A cursor names its log, so it waits for the first record. */
static bool look(Feed *feed, Extent *extent, Error *error) {
    if (!extent_read(extent, feed->write_queue->audit_log.database, error))
        return false;
    if (feed->loaded || !extent->origin[0])
        return true;
    if (!cursor_load(&feed->cursor, feed->write_queue, feed->name, error))
        return false;
    start_over(feed);
    save_soon(feed);
    feed->loaded = true;
    return true;
}

static bool send_batch(Feed *feed, const Extent *extent, Error *error) {
    Batcher *batcher = &feed->batcher;
    Database *audit_log = feed->write_queue->audit_log.database;
    SCOPED(Buf) batch = {0};
    if (extent->pruned > batcher_reach(batcher)) {
        vec_push(&feed->gaps, (FeedGap){batcher->at.seq + 1, extent->pruned});
        batcher_rewind(batcher, (Position){extent->pruned, batcher->at.checkpoint});
    }
    SCOPED(Damage) damage = {0};
    if (!batcher_add_records(batcher, audit_log, extent->last, &damage, &batch, error))
        return false;
    VEC_EACH (range, &damage.lost)
        vec_push(&feed->gaps, (FeedGap){range->first, range->last, .damaged = true});
    bool at_end = batcher->at.seq == extent->last;
    if (at_end && batcher->at.checkpoint < extent->last &&
        (feed->finishing || !timer_running(feed->checkpoint))) {
        if (!batcher_add_latest(batcher, audit_log, &batch, error))
            return false;
        timer_start(feed->checkpoint, CHECKPOINT_EVERY_MS);
    }
    feed->busy = batch.len > 0;
    feed->catching_up = !at_end;
    return !feed->busy ||
           link_send(feed->connector, forward_batch, feed->failures, (uint64_t)batcher->at.seq,
                     (uint64_t)batcher->at.checkpoint, at_end && feed->finishing,
                     buf_str(&batch)) ||
           error_set(error, "its connector has ended");
}

static void on_send(void *context) {
    Feed *feed = context;
    Extent extent;
    Error error;
    if (feed->busy || feed->given_up ||
        (look(feed, &extent, &error) &&
         (!feed->loaded || !feed->connector || send_batch(feed, &extent, &error))))
        return;
    /* It may yet confirm what was sent before. The supervisor starts another. */
    link_free(steal(&feed->connector));
    set_back(feed, error.text, 0);
}

/* A running timer may be the pause after a failure, which news does not cut short. */
static void wake(void *context) {
    Feed *feed = context;
    if (!feed->busy && !timer_running(feed->send))
        timer_start(feed->send, GATHER_MS);
}

static void record_gap(Feed *feed, FeedGap gap) {
    AuditLog *audit_log = &feed->write_queue->audit_log;
    SCOPED(Buf) fields = {0};
    Error error;
    error_set(&error, "records %lld to %lld %s", (long long)gap.first, (long long)gap.last,
              gap.damaged ? "were not delivered, since audit.db is damaged there. " DAMAGE_REMEDY
                          : "were pruned before their delivery");
    note_problem(feed, error.text, true);
    feed->cursor.pruned += gap.damaged ? 0 : gap.last - gap.first + 1;
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", "gap");
    json_add_text(&fields, "reason", gap.damaged ? "damaged" : "pruned");
    json_add_text(&fields, "collector", feed->name);
    json_add_number(&fields, "first", (uint64_t)gap.first);
    json_add_number(&fields, "last", (uint64_t)gap.last);
    if (!audit_log_append_own(audit_log, FORWARD_EVENT, &fields, &error) ||
        !audit_log_commit(audit_log, feed->finishing, &error)) {
        audit_log_rollback(audit_log);
        log_line("collector %s: cannot record that: %s", feed->name, error.text);
    }
    feeds_wake(feed->feeds);
}

static bool is_between(uint64_t number, int64_t min, int64_t max) {
    return number >= (uint64_t)min && number <= (uint64_t)max;
}

static bool take_delivery(Feed *feed, const Message_forward_delivered *delivery) {
    Position *at = &feed->cursor.at, sent = feed->batcher.at;
    if (!is_between(delivery->seq, at->seq, sent.seq) ||
        !is_between(delivery->checkpoint, at->checkpoint, sent.checkpoint) ||
        delivery->rejected > MAX_FORWARD_BYTES)
        return false;
    *at = (Position){(int64_t)delivery->seq, (int64_t)delivery->checkpoint};
    if (feed->setbacks > 0) {
        log_line("collector %s: delivery works again", feed->name);
        feed->problem_time = 0;
    }
    feed->setbacks = 0;
    if (delivery->rejected > 0) {
        AUTO_FREE char *problem =
            xprintf("it rejected %llu messages for good, up to record %lld: %s",
                    (unsigned long long)delivery->rejected, (long long)at->seq, delivery->reason);
        note_problem(feed, problem, true);
        feed->cursor.rejected += (int64_t)delivery->rejected;
    }
    while (feed->gaps.count > 0 && feed->gaps.data[0].last <= at->seq) {
        record_gap(feed, feed->gaps.data[0]);
        vec_remove(&feed->gaps, 0);
    }
    save_soon(feed);
    return true;
}

static bool on_message(void *context, Message *message) {
    Feed *feed = context;
    if (message->type == MESSAGE_forward_delivered)
        return feed->loaded && take_delivery(feed, &message->forward_delivered);
    if (message->type == MESSAGE_forward_failed) {
        feed->failures++;
        set_back(feed, message->forward_failed.problem, message->forward_failed.wait_ms);
        return true;
    }
    if (message->type != MESSAGE_forward_more || !feed->busy)
        return false;
    feed->busy = false;
    timer_start(feed->send, feed->catching_up || feed->finishing ? 0 : GATHER_MS);
    return true;
}

static void on_closed(void *context, const char *fault) {
    Feed *feed = context;
    set_back(feed, fault ? fault : "its connector has ended", 0);
    link_free(steal(&feed->connector));
}

static void feed_free(Feed *feed) {
    if (timer_running(feed->save))
        on_save(feed);
    TAILQ_REMOVE(feed->feeds, feed, entry);
    start_over(feed);
    link_free(feed->connector);
    timer_free(feed->send);
    timer_free(feed->checkpoint);
    timer_free(feed->save);
    free(feed->name);
    free(feed);
}

static Feed *feed_find(Feeds *feeds, const char *name) {
    Feed *feed;
    TAILQ_FOREACH (feed, feeds, entry)
        if (streq(feed->name, name))
            break;
    return feed;
}

static bool feed_set(Feeds *feeds, WriteQueue *write_queue, const Message_forward_set *settings) {
    Feed *feed = feed_find(feeds, settings->name);
    if (!feed) {
        feed = NEW(Feed);
        *feed = (Feed){.feeds = feeds,
                       .write_queue = write_queue,
                       .name = xstrdup(settings->name),
                       .send = timer_new(on_send, feed),
                       .checkpoint = timer_new(wake, feed),
                       .save = timer_new(on_save, feed)};
        TAILQ_INSERT_TAIL(feeds, feed, entry);
    }
    if (feed->off)
        feed->problem_time = 0;
    feed->off = settings->problem[0];
    if (feed->off)
        note_problem(feed, settings->problem, true);
    if (feed->off || feed->batcher.otlp != settings->otlp) {
        link_free(steal(&feed->connector));
        start_over(feed);
    }
    feed->batcher.otlp = settings->otlp;
    feed->batcher.message_bytes = settings->message_bytes;
    wake(feed);
    return feed->off || is_between(settings->message_bytes, MIN_FORWARD_BYTES, MAX_FORWARD_BYTES);
}

static bool feed_wire(Feed *feed, int *link) {
    if (!feed || feed->off)
        return false;
    link_free(feed->connector);
    feed->connector = link_new(steal_fd(link), ROLE_AUDITD, ROLE_CONNECTOR,
                               &(LinkHandler){on_message, on_closed, feed});
    feed->failures = 0;
    start_over(feed);
    timer_start(feed->send, 0);
    return true;
}

bool feeds_take(Feeds *feeds, WriteQueue *write_queue, Message *message) {
    if (message->type == MESSAGE_forward_set)
        return feed_set(feeds, write_queue, &message->forward_set);
    if (message->type == MESSAGE_forward_wire)
        return feed_wire(feed_find(feeds, message->forward_wire.name), &message->forward_wire.link);
    if (message->type != MESSAGE_forward_keep)
        return false;
    TAILQ_EACH_SAFE (feed, feeds, entry)
        if (!list_has(message->forward_keep.names, feed->name))
            feed_free(feed);
    return true;
}

void feeds_wake(Feeds *feeds) {
    Feed *feed;
    TAILQ_FOREACH (feed, feeds, entry)
        wake(feed);
}

static void put_status(Feed *feed, Buf *out) {
    Extent extent;
    Error error;
    int64_t oldest = 0, now = (int64_t)clock_wall_ms();
    if (!look(feed, &extent, &error) ||
        !database_number(feed->write_queue->audit_log.database,
                         "SELECT time FROM records WHERE seq > ? ORDER BY seq LIMIT 1",
                         VALUES(SQL_INT(feed->cursor.at.seq)), &oldest, &error))
        note_problem(feed, error.text, false);
    int64_t pruned = feed->cursor.pruned + MAX(0, extent.pruned - batcher_reach(&feed->batcher));
    VEC_EACH (gap, &feed->gaps)
        pruned += gap->damaged ? 0 : gap->last - gap->first + 1;
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_text(out, "name", feed->name);
    json_add_text(out, "state", feed->off ? "off" : feed->setbacks ? "failing" : "ok");
    json_add_text(out, "protocol", feed->off ? NULL : feed->batcher.otlp ? "otlp" : "syslog");
    json_add_number(out, "delivered", (uint64_t)feed->cursor.at.seq);
    json_add_number(out, "lag",
                    (uint64_t)MAX(0, extent.last - MAX(feed->cursor.at.seq, extent.pruned)));
    json_add_number(out, "lag_seconds", oldest ? (uint64_t)MAX(0, now - oldest) / 1000 : 0);
    json_add_number(out, "pruned", (uint64_t)pruned);
    json_add_number(out, "rejected", (uint64_t)feed->cursor.rejected);
    if (feed->problem_time) {
        json_add_text(out, "problem", feed->problem.text);
        json_add_text(out, "problem_time", timestamp_format(feed->problem_time).text);
    }
    buf_putc(out, '}');
}

void feeds_put_status(Feeds *feeds, Buf *out) {
    Feed *feed;
    buf_putc(out, '[');
    TAILQ_FOREACH (feed, feeds, entry)
        put_status(feed, out);
    buf_putc(out, ']');
}

/* A checkpoint follows its records, so the last one stands for them all. */
static bool is_behind(Feed *feed, Extent *extent) {
    return look(feed, extent, IGNORE_ERROR) && feed->cursor.at.checkpoint < extent->last;
}

static bool any_is_trying(Feeds *feeds) {
    Feed *feed;
    TAILQ_FOREACH (feed, feeds, entry)
        if (feed->connector && !feed->given_up && is_behind(feed, &(Extent){0}))
            return true;
    return false;
}

static void on_late(void *late) {
    *(bool *)late = true;
}

void feeds_finish(Feeds *feeds) {
    bool late = false;
    Timer *deadline = timer_new(on_late, &late);
    timer_start(deadline, FINISH_MS);
    TAILQ_EACH_SAFE (feed, feeds, entry) {
        feed->finishing = true;
        timer_start(feed->send, 0);
    }
    while (!late && any_is_trying(feeds))
        event_base_loop(loop(), EVLOOP_ONCE);
    timer_free(deadline);
    TAILQ_EACH_SAFE (feed, feeds, entry) {
        Extent extent;
        if (is_behind(feed, &extent) && feed->cursor.at.seq < extent.last)
            log_line("collector %s: %lld records wait for the next start", feed->name,
                     (long long)(extent.last - MAX(feed->cursor.at.seq, extent.pruned)));
        feed_free(feed);
    }
}
