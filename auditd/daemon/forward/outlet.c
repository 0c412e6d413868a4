#include "auditd/daemon/forward/outlet.h"

#include "auditd/daemon/forward/batch.h"
#include "protocol/base/clock.h"
#include "protocol/base/digest.h"
#include "protocol/base/log.h"
#include "protocol/config/forward.h"
#include "protocol/ipc/link.h"
#include "protocol/json/splice.h"

#include <stdio.h>

#define GATHER_MS 100
#define CHECKPOINT_EVERY_MS 5000
#define SAVE_EVERY_MS 1000
#define RETRY_FIRST_MS 125
#define RETRY_MAX_DOUBLINGS 6
#define MAX_ASKED_WAIT_MS 300000
/* Well within the time that the supervisor gives a child to exit. */
#define FINISH_MS 3000

typedef struct OutletGap {
    int64_t first, last;
    bool damaged; /* else pruned */
} OutletGap;

typedef struct Outlet {
    TAILQ_ENTRY(Outlet) entry;
    Outlets *outlets;
    WriteQueue *write_queue;
    char *name;
    Link *connector;
    Cursor cursor;
    Batcher batcher;
    VEC(OutletGap) gaps; /* records that are gone, between the cursor and the batcher */
    Timer *send, *checkpoint, *save, *leave;
    uint64_t heartbeat_ms;
    int64_t last;      /* once its collector is removed: the record that says so. Else 0 */
    uint64_t failures; /* that this connector has reported */
    unsigned setbacks; /* since the last delivery */
    bool loses_spans;  /* and `problem` says why */
    bool loaded, off, busy, catching_up, finishing, given_up;
    Error problem;
    uint64_t problem_time;
} Outlet;

static void note_problem(Outlet *outlet, const char *problem, bool is_news) {
    if (is_news)
        log_line("collector %s: %s", outlet->name, problem);
    error_set(&outlet->problem, "%s", problem);
    outlet->problem_time = clock_wall_ms();
}

static void start_over(Outlet *outlet) {
    batcher_rewind(&outlet->batcher, outlet->cursor.at);
    vec_clear(&outlet->gaps);
    timer_stop(outlet->checkpoint);
    outlet->busy = false;
}

/* Partly random, so that a fleet does not come back to its collector all at once. */
static uint64_t retry_pause(unsigned setbacks) {
    uint64_t max = (uint64_t)RETRY_FIRST_MS << MIN(setbacks, RETRY_MAX_DOUBLINGS), chance;
    random_fill(&chance, sizeof(chance));
    return max - chance % (max / 2);
}

static void set_back(Outlet *outlet, const char *problem, uint64_t wait_ms) {
    uint64_t pause = retry_pause(outlet->setbacks);
    note_problem(outlet, problem, outlet->setbacks++ == 0);
    start_over(outlet);
    outlet->given_up = outlet->finishing;
    timer_start(outlet->send, MAX(pause, MIN(wait_ms, MAX_ASKED_WAIT_MS)));
}

static void on_save(void *context) {
    Outlet *outlet = context;
    Error error;
    if (!cursor_save(&outlet->cursor, outlet->write_queue, outlet->name, &error))
        log_line("collector %s: its cursor is not saved: %s", outlet->name, error.text);
}

static void save_soon(Outlet *outlet) {
    if (!outlet->last && !timer_running(outlet->save))
        timer_start(outlet->save, SAVE_EVERY_MS);
}

/* A cursor names its log, so it waits for the first record. */
static bool look(Outlet *outlet, Extent *extent, Error *error) {
    if (!extent_read(extent, outlet->write_queue->audit_log.database, error))
        return false;
    extent->last = outlet->last ?: extent->last;
    if (outlet->loaded || !extent->origin[0])
        return true;
    if (!cursor_load(&outlet->cursor, outlet->write_queue, outlet->name, error))
        return false;
    start_over(outlet);
    save_soon(outlet);
    outlet->loaded = true;
    return true;
}

static bool send_batch(Outlet *outlet, const Extent *extent, Error *error) {
    Batcher *batcher = &outlet->batcher;
    Database *audit_log = outlet->write_queue->audit_log.database;
    SCOPED(Buf) batch = {0};
    /* A log that cannot be carried on, as for want of its key, is still sent. */
    SCOPED(Head) stored = {0};
    batcher->head = batcher->log_signer->head.found ? &batcher->log_signer->head : &stored;
    if (batcher->head == &stored && !head_load(&stored, audit_log, IGNORE_ERROR))
        snprintf(stored.latest.origin, sizeof(stored.latest.origin), "%s", extent->origin);
    if (extent->pruned > batcher_reach(batcher)) {
        vec_push(&outlet->gaps, (OutletGap){batcher->at.seq + 1, extent->pruned});
        batcher_rewind(batcher, (Position){extent->pruned, batcher->at.checkpoint});
    }
    SCOPED(Damage) damage = {0};
    if (!batcher_add_cut(batcher, &batch, error) ||
        !batcher_add_records(batcher, audit_log, extent->last, &damage, &batch, error))
        return false;
    VEC_EACH (range, &damage.lost)
        vec_push(&outlet->gaps, (OutletGap){range->first, range->last, .damaged = true});
    bool at_end = batcher->at.seq == extent->last;
    if (at_end && !outlet->last && batcher->at.checkpoint < extent->last &&
        (outlet->finishing || !timer_running(outlet->checkpoint))) {
        if (!batcher_add_latest(batcher, audit_log, &batch, error))
            return false;
        timer_start(outlet->checkpoint, CHECKPOINT_EVERY_MS);
    }
    outlet->busy = batch.len > 0;
    outlet->catching_up = !at_end;
    return !outlet->busy ||
           link_send(outlet->connector, forward_batch, outlet->failures, (uint64_t)batcher->at.seq,
                     (uint64_t)batcher->at.checkpoint, at_end && outlet->finishing,
                     buf_str(&batch)) ||
           error_set(error, "its connector has ended");
}

static void on_send(void *context) {
    Outlet *outlet = context;
    Extent extent;
    Error error;
    if (outlet->busy || outlet->given_up ||
        (look(outlet, &extent, &error) &&
         (!outlet->loaded || !outlet->connector || send_batch(outlet, &extent, &error))))
        return;
    /* It may yet confirm what was sent before. The supervisor starts another. */
    link_free(steal(&outlet->connector));
    set_back(outlet, error.text, 0);
}

/* A running timer may be the pause after a failure, which news does not cut short. */
static void wake(void *context) {
    Outlet *outlet = context;
    if (!outlet->busy && !timer_running(outlet->send))
        timer_start(outlet->send, GATHER_MS);
}

static void record_gap(Outlet *outlet, OutletGap gap) {
    AuditLog *audit_log = &outlet->write_queue->audit_log;
    SCOPED(Buf) fields = {0};
    Error error;
    error_set(&error, "records %lld to %lld %s", (long long)gap.first, (long long)gap.last,
              gap.damaged ? "were not delivered, since audit.db is damaged there. " DAMAGE_REMEDY
                          : "were pruned before their delivery");
    note_problem(outlet, error.text, true);
    outlet->cursor.pruned += gap.damaged ? 0 : gap.last - gap.first + 1;
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", "gap");
    json_add_text(&fields, "reason", gap.damaged ? "damaged" : "pruned");
    json_add_text(&fields, "collector", outlet->name);
    json_add_number(&fields, "first", (uint64_t)gap.first);
    json_add_number(&fields, "last", (uint64_t)gap.last);
    if (!audit_log_commit_own(audit_log, FORWARD_EVENT, &fields, outlet->finishing, &error))
        log_line("collector %s: cannot record that: %s", outlet->name, error.text);
    outlets_wake(outlet->outlets);
}

static bool is_between(uint64_t number, int64_t min, int64_t max) {
    return number >= (uint64_t)min && number <= (uint64_t)max;
}

static void note_spans(Outlet *outlet, const char *problem) {
    if (problem[0])
        note_problem(outlet, problem, !outlet->loses_spans);
    else if (outlet->loses_spans)
        outlet->problem_time = 0;
    outlet->loses_spans = problem[0];
}

static bool take_delivery(Outlet *outlet, const Message_forward_delivered *delivery) {
    Position *at = &outlet->cursor.at, sent = outlet->batcher.at;
    if (!is_between(delivery->seq, at->seq, sent.seq) ||
        !is_between(delivery->checkpoint, at->checkpoint, sent.checkpoint) ||
        delivery->rejected > MAX_FORWARD_BYTES)
        return false;
    *at = (Position){(int64_t)delivery->seq, (int64_t)delivery->checkpoint};
    if (outlet->setbacks > 0) {
        log_line("collector %s: delivery works again", outlet->name);
        outlet->problem_time = 0;
    }
    outlet->setbacks = 0;
    if (delivery->rejected == 0)
        note_spans(outlet, outlet->batcher.spans ? delivery->reason : "");
    if (delivery->rejected > 0) {
        AUTO_FREE char *problem =
            xprintf("it rejected %llu messages for good, up to record %lld: %s",
                    (unsigned long long)delivery->rejected, (long long)at->seq, delivery->reason);
        note_problem(outlet, problem, true);
        outlet->cursor.rejected += (int64_t)delivery->rejected;
    }
    while (!outlet->last && outlet->gaps.count > 0 && outlet->gaps.data[0].last <= at->seq) {
        record_gap(outlet, outlet->gaps.data[0]);
        vec_remove(&outlet->gaps, 0);
    }
    save_soon(outlet);
    if (outlet->last && at->checkpoint >= outlet->last)
        timer_start(outlet->leave, 0);
    return true;
}

static bool on_message(void *context, Message *message) {
    Outlet *outlet = context;
    if (message->type == MESSAGE_forward_delivered)
        return outlet->loaded && take_delivery(outlet, &message->forward_delivered);
    if (message->type == MESSAGE_forward_failed) {
        outlet->failures++;
        set_back(outlet, message->forward_failed.problem, message->forward_failed.wait_ms);
        return true;
    }
    if (message->type != MESSAGE_forward_more || !outlet->busy)
        return false;
    outlet->busy = false;
    timer_start(outlet->send, outlet->catching_up || outlet->finishing ? 0 : GATHER_MS);
    return true;
}

static void on_closed(void *context, const char *fault) {
    Outlet *outlet = context;
    set_back(outlet, fault ? fault : "its connector has ended", 0);
    link_free(steal(&outlet->connector));
}

static void outlet_free(Outlet *outlet) {
    if (timer_running(outlet->save))
        on_save(outlet);
    TAILQ_REMOVE(outlet->outlets, outlet, entry);
    start_over(outlet);
    link_free(outlet->connector);
    timer_free(outlet->send);
    timer_free(outlet->checkpoint);
    timer_free(outlet->save);
    timer_free(outlet->leave);
    free(outlet->name);
    free(outlet);
}

static void on_leave(void *outlet) {
    outlet_free(outlet);
}

/* The record of its removal is the last that a collector gets. Its name may go to another at once,
 * so the cursor is saved now, and never again. */
static void outlet_remove(Outlet *outlet) {
    AuditLog *audit_log = &outlet->write_queue->audit_log;
    SCOPED(Buf) fields = {0};
    Error error;
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", "remove");
    json_add_text(&fields, "collector", outlet->name);
    bool recorded = audit_log_commit_own(audit_log, FORWARD_EVENT, &fields, true, &error) &&
                    look(outlet, &(Extent){0}, &error);
    audit_log->heartbeat_is_due = true; /* the others must not take it for their own removal */
    outlets_wake(outlet->outlets);
    if (!recorded)
        log_line("collector %s: cannot record its removal: %s", outlet->name, error.text);
    if (!recorded || !outlet->connector) {
        outlet_free(outlet);
        return;
    }
    timer_stop(outlet->save);
    on_save(outlet);
    outlet->last = audit_log->log_signer.head.tree.size;
    outlet->finishing = true;
    timer_start(outlet->send, 0);
    timer_start(outlet->leave, FINISH_MS);
}

static Outlet *outlet_find(Outlets *outlets, const char *name) {
    Outlet *outlet;
    TAILQ_FOREACH (outlet, outlets, entry)
        if (!outlet->last && streq(outlet->name, name))
            break;
    return outlet;
}

static bool outlet_set(Outlets *outlets, WriteQueue *write_queue,
                       const Message_forward_set *settings) {
    Outlet *outlet = outlet_find(outlets, settings->name);
    if (!outlet) {
        outlet = NEW(Outlet);
        *outlet = (Outlet){.outlets = outlets,
                           .write_queue = write_queue,
                           .name = xstrdup(settings->name),
                           .send = timer_new(on_send, outlet),
                           .checkpoint = timer_new(wake, outlet),
                           .save = timer_new(on_save, outlet),
                           .leave = timer_new(on_leave, outlet),
                           .batcher.log_signer = &write_queue->audit_log.log_signer};
        TAILQ_INSERT_TAIL(outlets, outlet, entry);
    }
    if (outlet->off)
        outlet->problem_time = 0;
    outlet->off = settings->problem[0];
    if (outlet->off)
        note_problem(outlet, settings->problem, true);
    if (outlet->off || outlet->batcher.otlp != settings->otlp) {
        link_free(steal(&outlet->connector));
        start_over(outlet);
    }
    outlet->heartbeat_ms = settings->heartbeat_ms;
    outlet->batcher.otlp = settings->otlp;
    outlet->batcher.spans = settings->otlp && settings->spans;
    outlet->batcher.message_bytes = settings->message_bytes;
    wake(outlet);
    return outlet->off || is_between(settings->message_bytes, MIN_FORWARD_BYTES, MAX_FORWARD_BYTES);
}

static bool outlet_wire(Outlet *outlet, int *link) {
    if (!outlet || outlet->off)
        return false;
    link_free(outlet->connector);
    outlet->connector = link_new(steal_fd(link), ROLE_AUDITD, ROLE_CONNECTOR,
                                 &(LinkHandler){on_message, on_closed, outlet});
    outlet->failures = 0;
    start_over(outlet);
    timer_start(outlet->send, 0);
    return true;
}

bool outlets_take(Outlets *outlets, WriteQueue *write_queue, Message *message) {
    if (message->type == MESSAGE_forward_set)
        return outlet_set(outlets, write_queue, &message->forward_set);
    if (message->type == MESSAGE_forward_wire)
        return outlet_wire(outlet_find(outlets, message->forward_wire.name),
                           &message->forward_wire.link);
    if (message->type != MESSAGE_forward_keep)
        return false;
    TAILQ_EACH_SAFE (outlet, outlets, entry)
        if (!outlet->last && !list_has(message->forward_keep.names, outlet->name))
            outlet_remove(outlet);
    return true;
}

void outlets_wake(Outlets *outlets) {
    Outlet *outlet;
    TAILQ_FOREACH (outlet, outlets, entry)
        wake(outlet);
}

uint64_t outlets_heartbeat_ms(const Outlets *outlets) {
    const Outlet *outlet;
    uint64_t least = 0;
    TAILQ_FOREACH (outlet, outlets, entry)
        if (!outlet->last && (!least || outlet->heartbeat_ms < least))
            least = outlet->heartbeat_ms;
    return least;
}

static void put_status(Outlet *outlet, Buf *out) {
    Extent extent;
    Error error;
    int64_t oldest = 0, now = (int64_t)clock_wall_ms();
    if (!look(outlet, &extent, &error) ||
        !database_number(outlet->write_queue->audit_log.database,
                         "SELECT time FROM records WHERE seq > ? ORDER BY seq LIMIT 1",
                         VALUES(SQL_INT(outlet->cursor.at.seq)), &oldest, &error))
        note_problem(outlet, error.text, false);
    int64_t pruned =
        outlet->cursor.pruned + MAX(0, extent.pruned - batcher_reach(&outlet->batcher));
    VEC_EACH (gap, &outlet->gaps)
        pruned += gap->damaged ? 0 : gap->last - gap->first + 1;
    json_put_comma(out);
    buf_putc(out, '{');
    json_add_text(out, "name", outlet->name);
    json_add_text(out, "state", outlet->off ? "off" : outlet->setbacks ? "failing" : "ok");
    json_add_text(out, "protocol", outlet->off ? NULL : outlet->batcher.otlp ? "otlp" : "syslog");
    json_add_number(out, "delivered", (uint64_t)outlet->cursor.at.seq);
    json_add_number(out, "lag",
                    (uint64_t)MAX(0, extent.last - MAX(outlet->cursor.at.seq, extent.pruned)));
    json_add_number(out, "lag_seconds", oldest ? (uint64_t)MAX(0, now - oldest) / 1000 : 0);
    json_add_number(out, "pruned", (uint64_t)pruned);
    json_add_number(out, "rejected", (uint64_t)outlet->cursor.rejected);
    if (outlet->problem_time) {
        json_add_text(out, "problem", outlet->problem.text);
        json_add_text(out, "problem_time", timestamp_format(outlet->problem_time).text);
    }
    buf_putc(out, '}');
}

void outlets_put_status(Outlets *outlets, Buf *out) {
    Outlet *outlet;
    buf_putc(out, '[');
    TAILQ_FOREACH (outlet, outlets, entry)
        if (!outlet->last)
            put_status(outlet, out);
    buf_putc(out, ']');
}

/* A checkpoint follows its records, so the last one stands for them all. */
static bool is_behind(Outlet *outlet, Extent *extent) {
    return look(outlet, extent, IGNORE_ERROR) && outlet->cursor.at.checkpoint < extent->last;
}

static bool any_is_trying(Outlets *outlets) {
    Outlet *outlet;
    TAILQ_FOREACH (outlet, outlets, entry)
        if (outlet->connector && !outlet->given_up && is_behind(outlet, &(Extent){0}))
            return true;
    return false;
}

static void on_late(void *late) {
    *(bool *)late = true;
}

void outlets_finish(Outlets *outlets) {
    bool late = false;
    Timer *deadline = timer_new(on_late, &late);
    timer_start(deadline, FINISH_MS);
    TAILQ_EACH_SAFE (outlet, outlets, entry) {
        outlet->finishing = true;
        timer_start(outlet->send, 0);
    }
    while (!late && any_is_trying(outlets))
        event_base_loop(loop(), EVLOOP_ONCE);
    timer_free(deadline);
    TAILQ_EACH_SAFE (outlet, outlets, entry) {
        Extent extent;
        if (!outlet->last && is_behind(outlet, &extent) && outlet->cursor.at.seq < extent.last)
            log_line("collector %s: %lld records wait for the next start", outlet->name,
                     (long long)(extent.last - MAX(outlet->cursor.at.seq, extent.pruned)));
        outlet_free(outlet);
    }
}
