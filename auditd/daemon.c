#include "auditd/daemon.h"

#include "auditd/sender.h"
#include "protocol/runtime/confine.h"
#include "protocol/runtime/log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* With the sender's own batch, a record waits 50 ms at most. */
#define BATCH_MS 30
#define BATCH_BYTES MIB
#define RETRY_MS 250
#define SWEEP_MS ((uint64_t)3600 * 1000)
#define LEAST_PRUNE_MS 100
#define MOST_LAST_STEPS 16

static void commit(Daemon *daemon) {
    bool was_troubled = daemon->troubled;
    timer_stop(daemon->commit);
    daemon->troubled = !ledger_commit(&daemon->ledger, &daemon->trouble);
    if (daemon->troubled)
        timer_start(daemon->commit, RETRY_MS);
    if (daemon->troubled && !was_troubled)
        log_line("cannot record, so calls that may write are refused: %s", daemon->trouble.text);
    else if (was_troubled && !daemon->troubled)
        log_line("recording works again, and nothing was lost");
    senders_report(daemon);
    feeds_wake(&daemon->feeds);
    if (retention_due(&daemon->ledger.retention))
        timer_start(daemon->prune, 0);
}

static void on_commit(void *daemon) {
    commit(daemon);
}

void daemon_commit_now(Daemon *daemon) {
    if (!daemon->troubled)
        commit(daemon);
}

void daemon_commit_soon(Daemon *daemon, bool urgent) {
    if (daemon->troubled)
        return;
    if (urgent || daemon->ledger.queued_bytes >= BATCH_BYTES)
        timer_start(daemon->commit, 0);
    else if (!timer_running(daemon->commit))
        timer_start(daemon->commit, BATCH_MS);
}

static void on_sweep(void *context) {
    Daemon *daemon = context;
    Error error;
    if (!state_sweep(daemon->ledger.state, &error))
        log_line("cannot remove what has expired: %s", error.text);
    timer_start(daemon->sweep, SWEEP_MS);
}

/* Between steps the loop serves the senders. */
static void on_prune(void *context) {
    Daemon *daemon = context;
    const Retention *retention = &daemon->ledger.retention;
    uint64_t pause = retention->keep_ms ? MAX(retention->keep_ms / 8, LEAST_PRUNE_MS) : SWEEP_MS;
    ledger_prune(&daemon->ledger);
    feeds_wake(&daemon->feeds);
    if (retention->unfinished)
        timer_yield(daemon->prune);
    else
        timer_start(daemon->prune, MIN(pause, SWEEP_MS));
}

static bool configure(Daemon *daemon, const Message_store_configure *message) {
    Ledger *ledger = &daemon->ledger;
    Error error;
    if (message->key.len != 0 && message->key.len != ED25519_KEY_BYTES)
        return false;
    if (message->key.len != 0)
        seal_supply_key(&ledger->trail.seal, (const uint8_t *)message->key.at);
    ledger->retention = (Retention){message->keep_ms, message->most_bytes};
    if (!retention_fit_journals(&ledger->retention, &ledger->trail, ledger->state, &error))
        log_line("%s", error.text);
    on_prune(daemon);
    return true;
}

static void finish_log(Daemon *daemon) {
    Ledger *ledger = &daemon->ledger;
    Error error;
    for (int steps = 0; steps < MOST_LAST_STEPS && retention_due(&ledger->retention); steps++)
        ledger_prune(ledger);
    if (!trail_commit(&ledger->trail, true, &error))
        log_line("cannot keep the last checkpoint: %s", error.text);
}

/* A dead sender's link may still hold the ends of its calls, so recovery waits for that. */
static void recover_if_due(Daemon *daemon) {
    if (!daemon->recovery_due || senders_have_last_words(daemon))
        return;
    daemon->recovery_due = false;
    ledger_add_recovery(&daemon->ledger, senders_linked(daemon));
    daemon_commit_soon(daemon, true);
    if (daemon->finishing)
        event_base_loopbreak(loop());
}

void daemon_link_closed(Daemon *daemon) {
    daemon_commit_soon(daemon, true);
    recover_if_due(daemon);
}

static bool report_status(Daemon *daemon, uint64_t id) {
    SCOPED(Buf) json = {0};
    feeds_put_status(&daemon->feeds, &json);
    link_send(daemon->supervisor, status_report, id, buf_str(&json));
    return true;
}

static bool on_message(void *context, Message *message) {
    Daemon *daemon = context;
    if (message->type == MESSAGE_store_link)
        return sender_link(daemon, &message->store_link);
    if (message->type == MESSAGE_store_configure)
        return configure(daemon, &message->store_configure);
    if (message->type == MESSAGE_status_ask)
        return report_status(daemon, message->status_ask.id);
    if (message->type != MESSAGE_store_recover)
        return feeds_take(&daemon->feeds, &daemon->ledger, message);
    daemon->recovery_due = true;
    recover_if_due(daemon);
    return true;
}

/* No broker outlives the supervisor, so whatever is open after their last words is unknown. */
static void on_closed(void *context, const char *fault) {
    Daemon *daemon = context;
    if (fault)
        log_line("%s", fault);
    link_free(steal(&daemon->supervisor));
    daemon->finishing = daemon->recovery_due = true;
    senders_hang_up(daemon);
    recover_if_due(daemon);
}

int daemon_run(void) {
    Daemon daemon = {0};
    Error error;
    /* The auditd of a supervisor that was killed may still be finishing. */
    AUTO_CLOSE int lock = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0) {
        error_errno(&error, "cannot lock the store");
        log_fatal("%s", error.text);
    }
    if (!ledger_open(&daemon.ledger, &error)) {
        AUTO(Link) *link = link_new(CHILD_LINK_FD, ROLE_AUDITD, ROLE_SUPERVISOR, NULL);
        link_send(link, store_unusable, error.text);
        log_fatal("%s", error.text);
    }

    TAILQ_INIT(&daemon.senders);
    TAILQ_INIT(&daemon.feeds);
    daemon.commit = timer_new(on_commit, &daemon);
    daemon.sweep = timer_new(on_sweep, &daemon);
    daemon.prune = timer_new(on_prune, &daemon);
    daemon.supervisor = link_new(CHILD_LINK_FD, ROLE_AUDITD, ROLE_SUPERVISOR,
                                 &(LinkHandler){on_message, on_closed, &daemon});
    link_send_message(daemon.supervisor, &(Message){.type = MESSAGE_ready});
    on_sweep(&daemon);
    event_base_dispatch(loop());

    commit(&daemon);
    if (daemon.troubled)
        log_line("%zu bytes of records and state are lost: %s", daemon.ledger.queued_bytes,
                 daemon.trouble.text);
    else
        finish_log(&daemon);
    timer_stop(daemon.commit);
    timer_stop(daemon.prune);
    feeds_finish(&daemon.feeds);
    ledger_close(&daemon.ledger);
    timer_free(daemon.commit);
    timer_free(daemon.sweep);
    timer_free(daemon.prune);
    return daemon.troubled;
}
