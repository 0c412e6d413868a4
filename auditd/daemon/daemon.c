#include "auditd/daemon/daemon.h"

#include "auditd/daemon/forward/heartbeat.h"
#include "auditd/daemon/sender.h"
#include "auditd/store/keepers.h"
#include "auditd/store/rotation.h"
#include "protocol/base/log.h"
#include "protocol/confine/confine.h"
#include "protocol/ipc/places.h"
#include "protocol/json/splice.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* With the sender's own batch, a record waits 50 ms at most. */
#define BATCH_MS 30
#define BATCH_BYTES MIB
#define RETRY_MS 250
#define REST_MS 100
#define LOOK_MS 1000
#define SWEEP_MS ((uint64_t)3600 * 1000)
#define MIN_PRUNE_MS 100
#define MAX_LAST_STEPS 16

static void announce_health(void *context) {
    Daemon *daemon = context;
    Health health = health_current();
    Message message = health_message(&health);
    if (!daemon->tried)
        return;
    link_send_message(daemon->supervisor, &message);
    senders_tell(daemon, &message);
}

/* Nothing more is confirmed, so the senders repeat it to the next auditd, in the files that are
 * there now. */
static void exit_if_files_are_lost(Daemon *daemon) {
    Error loss;
    if (!files_are_in_place(&daemon->files, &daemon->write_queue, &loss)) {
        link_send(daemon->supervisor, store_lost, loss.text);
        _exit(EXIT_FAILURE);
    }
    if (!daemon->files.settled && !timer_running(daemon->settle))
        timer_start(daemon->settle, FILES_SETTLE_MS);
}

static void on_settle(void *daemon) {
    exit_if_files_are_lost(daemon);
}

static void on_beat(void *context) {
    Daemon *daemon = context;
    Error error;
    timer_start(daemon->beat, daemon->heartbeat_ms);
    if (daemon->troubled || daemon->finishing)
        return;
    exit_if_files_are_lost(daemon);
    if (!heartbeat_record(&daemon->write_queue.audit_log, daemon->folder, daemon->heartbeat_ms,
                          &error))
        log_line("cannot record a heartbeat: %s", error.text);
    exit_if_files_are_lost(daemon);
    outlets_wake(&daemon->outlets);
}

/* At a start, the first heartbeat waits for the record that names the policy. */
static void set_heartbeat(Daemon *daemon) {
    uint64_t every_ms = outlets_heartbeat_ms(&daemon->outlets);
    if (every_ms == 0)
        timer_stop(daemon->beat);
    else if (every_ms != daemon->heartbeat_ms)
        timer_start(daemon->beat, daemon->write_queue.audit_log.heartbeat_is_due ? 0 : LOOK_MS);
    daemon->heartbeat_ms = every_ms;
}

static void commit(Daemon *daemon) {
    bool was_troubled = daemon->troubled;
    timer_stop(daemon->commit);
    exit_if_files_are_lost(daemon);
    daemon->troubled = !write_queue_commit(&daemon->write_queue, &daemon->trouble);
    exit_if_files_are_lost(daemon);
    if (daemon->troubled) {
        timer_start(daemon->commit, RETRY_MS);
        health_report_failure(CHECK_COMMIT, &daemon->trouble);
    } else {
        if (was_troubled) { /* what stopped the commits will have stopped these too */
            timer_start(daemon->prune, 0);
            timer_yield(daemon->index);
        }
        health_clear(CHECK_COMMIT);
    }
    if (!daemon->tried) {
        if (daemon->supervisor_origin && health_current().state == HEALTH_WRONG_KEY)
            gap_mark(&daemon->write_queue.audit_log, daemon->supervisor_origin);
        daemon->tried = true;
        announce_health(daemon);
    }
    if (daemon->heartbeat_ms && daemon->write_queue.audit_log.heartbeat_is_due)
        on_beat(daemon);
    senders_report(daemon);
    timer_start(daemon->rest, REST_MS);
    outlets_wake(&daemon->outlets);
    if (retention_due(&daemon->write_queue.retention))
        timer_start(daemon->prune, 0);
    if (daemon->write_queue.audit_log.indexer.behind && !daemon->troubled)
        timer_yield(daemon->index);
}

static void take_next_key(Daemon *daemon) {
    Error error;
    if (!rotation_take(&daemon->write_queue.audit_log, &error))
        log_line("cannot change the signing key: %s", error.text);
    exit_if_files_are_lost(daemon);
    outlets_wake(&daemon->outlets);
}

/* What no commit would notice, or not until the next call has been answered. */
static void on_look(void *context) {
    Daemon *daemon = context;
    Error error;
    exit_if_files_are_lost(daemon);
    if (daemon->tried && !daemon->troubled && rotation_is_offered())
        take_next_key(daemon);
    if (log_signer_key_is_kept(&daemon->write_queue.audit_log.log_signer, &error))
        health_clear(CHECK_KEY);
    else
        health_report_failure(CHECK_KEY, &error);
    if (!daemon->mark_is_safe && daemon->tried && !daemon->troubled) {
        daemon->mark_is_safe = true;
        database_script(daemon->write_queue.audit_log.database, "PRAGMA wal_checkpoint",
                        IGNORE_ERROR);
        exit_if_files_are_lost(daemon);
    }
    timer_start(daemon->look, LOOK_MS);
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
    if (urgent || daemon->write_queue.queued_bytes >= BATCH_BYTES)
        timer_start(daemon->commit, 0);
    else if (!timer_running(daemon->commit))
        timer_start(daemon->commit, BATCH_MS);
}

/* What a busy spell needed goes back to the machine. */
static void on_rest(void *context) {
    Daemon *daemon = context;
    database_shrink_cache(daemon->write_queue.audit_log.database);
    database_shrink_cache(daemon->write_queue.state);
    malloc_trim(0);
}

static void on_sweep(void *context) {
    Daemon *daemon = context;
    Error error;
    if (!state_sweep(daemon->write_queue.state, &error))
        log_line("cannot remove what has expired: %s", error.text);
    timer_start(daemon->sweep, SWEEP_MS);
}

/* Between steps the loop serves the senders. */
static void on_prune(void *context) {
    Daemon *daemon = context;
    const Retention *retention = &daemon->write_queue.retention;
    uint64_t pause = retention->keep_ms ? MAX(retention->keep_ms / 8, MIN_PRUNE_MS) : SWEEP_MS;
    exit_if_files_are_lost(daemon);
    write_queue_prune(&daemon->write_queue);
    exit_if_files_are_lost(daemon);
    outlets_wake(&daemon->outlets);
    if (retention->unfinished)
        timer_yield(daemon->prune);
    else
        timer_start(daemon->prune, MIN(pause, SWEEP_MS));
}

/* The same for an index that is behind, as after a start in the midst of a block. A failure only
 * leaves searches more to read. */
static void on_index(void *context) {
    Daemon *daemon = context;
    Error error;
    exit_if_files_are_lost(daemon);
    if (audit_log_catch_up(&daemon->write_queue.audit_log, &error)) {
        health_clear(CHECK_INDEX);
    } else {
        error_prefix(&error, "cannot index the audit log");
        health_report_failure(CHECK_INDEX, &error);
    }
    exit_if_files_are_lost(daemon);
    if (daemon->write_queue.audit_log.indexer.behind)
        timer_yield(daemon->index);
}

static bool configure(Daemon *daemon, const Message_store_configure *message) {
    WriteQueue *write_queue = &daemon->write_queue;
    Error error;
    if (message->key.len != 0 && message->key.len != ED25519_KEY_BYTES)
        return false;
    if (message->key.len != 0)
        log_signer_supply_key(&write_queue->audit_log.log_signer,
                              (const uint8_t *)message->key.data);
    write_queue->retention = keepers_settle(write_queue->state, message);
    if (!retention_fit_journals(&write_queue->retention, &write_queue->audit_log,
                                write_queue->state, &error))
        log_line("%s", error.text);
    on_prune(daemon);
    return true;
}

static void finish_log(Daemon *daemon) {
    WriteQueue *write_queue = &daemon->write_queue;
    Error error;
    for (int steps = 0; steps < MAX_LAST_STEPS && retention_due(&write_queue->retention); steps++)
        write_queue_prune(write_queue);
    SCOPED(Buf) stop = {0};
    buf_putc(&stop, '{');
    json_add_text(&stop, "action", "stop");
    if (daemon->complete && daemon->heartbeat_ms
            ? !audit_log_commit_own(&write_queue->audit_log, FORWARD_EVENT, &stop, true, &error)
            : !audit_log_commit(&write_queue->audit_log, true, &error))
        log_line("cannot keep the last checkpoint: %s", error.text);
}

/* A dead sender's link may still hold the ends of its calls, so recovery waits for that. */
static void recover_if_due(Daemon *daemon) {
    if (!daemon->recovery_due || senders_have_last_words(daemon))
        return;
    daemon->recovery_due = false;
    if (daemon->finishing)
        write_queue_add_handover(
            &daemon->write_queue,
            (Handover){.from = daemon->complete ? daemon->supervisor_origin : 0});
    write_queue_add_recovery(&daemon->write_queue, senders_linked(daemon));
    daemon_commit_soon(daemon, true);
    if (daemon->finishing)
        event_base_loopbreak(loop());
}

void daemon_link_closed(Daemon *daemon) {
    daemon_commit_soon(daemon, true);
    recover_if_due(daemon);
}

static bool report_status(Daemon *daemon, const Message_status_ask *ask) {
    SCOPED(Buf) json = {0};
    int64_t held = 0;
    daemon_commit_now(daemon);
    on_look(daemon);
    buf_putc(&json, '{');
    counts_add_json(&daemon->write_queue.audit_log.counts, ask->user, &json);
    if (database_number(daemon->write_queue.state,
                        "SELECT count(*) FROM state WHERE space = ?1 AND ?2 IN ('', user)",
                        VALUES(SQL_INT(SPACE_HELD), SQL_TEXT(ask->user)), &held, IGNORE_ERROR))
        json_add_number(&json, "held_servers", (uint64_t)held);
    if (!ask->user[0]) {
        json_put_key(&json, "collectors");
        outlets_put_status(&daemon->outlets, &json);
    }
    buf_putc(&json, '}');
    link_send(daemon->supervisor, status_report, ask->id, buf_str(&json));
    return true;
}

/* The supervisor's own link comes first, so its mark is stored before any record. */
static bool take_link(Daemon *daemon, Message_store_link *link) {
    if (link->role == ROLE_SUPERVISOR) {
        daemon->supervisor_origin = link->origin;
        write_queue_add_handover(&daemon->write_queue, (Handover){link->origin, link->origin});
    }
    return sender_link(daemon, link);
}

static bool take_loss(Daemon *daemon, const char *loss) {
    write_queue_add_loss(&daemon->write_queue, loss);
    health_report(CHECK_FILES, HEALTH_DELETED, loss,
                  "Recording goes on, and `postern audit verify` shows the gap. Only a backup or a "
                  "collector has what was lost");
    return true;
}

/* No broker outlives the supervisor, so whatever is open after their last words is unknown. */
static bool finish(Daemon *daemon, bool complete) {
    daemon->complete = complete;
    daemon->finishing = daemon->recovery_due = true;
    senders_hang_up(daemon);
    recover_if_due(daemon);
    return true;
}

static bool on_message(void *context, Message *message) {
    Daemon *daemon = context;
    if (message->type == MESSAGE_store_link)
        return take_link(daemon, &message->store_link);
    if (message->type == MESSAGE_store_lost)
        return take_loss(daemon, message->store_lost.loss);
    if (message->type == MESSAGE_store_finish)
        return finish(daemon, true);
    if (message->type == MESSAGE_store_configure)
        return configure(daemon, &message->store_configure);
    if (message->type == MESSAGE_status_ask)
        return report_status(daemon, &message->status_ask);
    if (message->type != MESSAGE_store_recover) {
        bool taken = outlets_take(&daemon->outlets, &daemon->write_queue, message);
        set_heartbeat(daemon);
        return taken;
    }
    daemon->recovery_due = true;
    recover_if_due(daemon);
    return true;
}

static void on_closed(void *context, const char *fault) {
    Daemon *daemon = context;
    if (fault)
        log_line("%s", fault);
    link_free(steal(&daemon->supervisor));
    if (!daemon->finishing)
        finish(daemon, false);
}

int daemon_run(const char *folder) {
    Daemon daemon = {.folder = folder};
    Error error;
    /* The auditd of a supervisor that was killed may still be finishing. */
    AUTO_CLOSE int lock = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0) {
        error_errno(&error, "cannot lock the store");
        log_fatal("%s", error.text);
    }
    /* With a reader still attached, SQLite would take the old log's index for the new one's. */
    struct stat status;
    if (stat(STORE_LOG, &status) < 0 ? errno == ENOENT : status.st_size == 0)
        unlink(STORE_LOG "-shm");
    if (!write_queue_open(&daemon.write_queue, &error)) {
        AUTO(Link) *link = link_new(CHILD_LINK_FD, ROLE_AUDITD, ROLE_SUPERVISOR, NULL);
        health_report_failure(CHECK_COMMIT, &error);
        Health health = health_current();
        Message message = health_message(&health);
        link_send_message(link, &message);
        write_queue_close(&daemon.write_queue);
        return EXIT_FAILURE;
    }
    files_note(&daemon.files, &daemon.write_queue);
    health_watch(announce_health, &daemon);

    TAILQ_INIT(&daemon.senders);
    TAILQ_INIT(&daemon.outlets);
    daemon.commit = timer_new(on_commit, &daemon);
    daemon.sweep = timer_new(on_sweep, &daemon);
    daemon.prune = timer_new(on_prune, &daemon);
    daemon.index = timer_new(on_index, &daemon);
    daemon.look = timer_new(on_look, &daemon);
    daemon.settle = timer_new(on_settle, &daemon);
    daemon.rest = timer_new(on_rest, &daemon);
    daemon.beat = timer_new(on_beat, &daemon);
    timer_start(daemon.look, LOOK_MS);
    daemon.supervisor = link_new(CHILD_LINK_FD, ROLE_AUDITD, ROLE_SUPERVISOR,
                                 &(LinkHandler){on_message, on_closed, &daemon});
    link_send_message(daemon.supervisor, &(Message){.type = MESSAGE_ready});
    on_sweep(&daemon);
    event_base_dispatch(loop());

    commit(&daemon);
    if (daemon.troubled)
        log_line("%zu bytes of records and state are lost: %s", daemon.write_queue.queued_bytes,
                 daemon.trouble.text);
    else
        finish_log(&daemon);
    timer_stop(daemon.commit);
    timer_stop(daemon.prune);
    timer_stop(daemon.index);
    timer_stop(daemon.look);
    timer_stop(daemon.settle);
    timer_stop(daemon.rest);
    timer_stop(daemon.beat);
    outlets_finish(&daemon.outlets);
    write_queue_close(&daemon.write_queue);
    timer_free(daemon.commit);
    timer_free(daemon.sweep);
    timer_free(daemon.prune);
    timer_free(daemon.index);
    timer_free(daemon.look);
    timer_free(daemon.settle);
    timer_free(daemon.rest);
    timer_free(daemon.beat);
    return daemon.troubled;
}
