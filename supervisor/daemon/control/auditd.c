#include "supervisor/daemon/control/auditd.h"

#include "protocol/base/log.h"
#include "supervisor/daemon/connectors/forward.h"
#include "supervisor/daemon/control/drain.h"
#include "supervisor/daemon/control/orphan.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/core/gather.h"
#include "supervisor/daemon/core/store_folder.h"
#include "supervisor/daemon/workspace/agent.h"
#include "supervisor/daemon/workspace/workspace.h"

#include <unistd.h>

/* So that an `rm -r` or a restore that is under way finds no new files in its path. */
#define REOPEN_WAIT_MS 250
#define MAX_LAST_STARTS 3

static int send_link(Supervisor *supervisor, Message_store_link request) {
    int ends[2];
    if (!link_pair(ends, IGNORE_ERROR))
        return -1;
    request.link = ends[0];
    if (!link_send_message(child_link(supervisor->auditd.child),
                           &(Message){MESSAGE_store_link, .store_link = request}))
        close_fd(&ends[1]);
    return ends[1];
}

/* The sender's end of a new link, or -1 while auditd is down. */
static int audit_link(Supervisor *supervisor, Role role, uint64_t origin, const char *user,
                      const char *workspace) {
    return send_link(supervisor, (Message_store_link){role, origin, user, workspace});
}

int audit_link_person(Supervisor *supervisor, const char *user, bool only_revokes) {
    return send_link(supervisor, (Message_store_link){ROLE_CLI, origin_new(), user, "",
                                                      .only_revokes = only_revokes});
}

void audit_wire(Child *child) {
    int fd =
        audit_link(child->supervisor, child->role, child->origin, child->user, child->workspace);
    if (fd >= 0)
        link_send(child->link, wire, .role = ROLE_AUDITD, .link = fd);
}

/* One failure may be chance. Sessions that never had the store would wait for it without end. */
static void on_unusable(Supervisor *supervisor, const char *problem) {
    if (supervisor->auditd.failures == 0)
        return;
    free(supervisor->store_problem);
    supervisor->store_problem =
        xprintf("cannot use %s/" STATE_STORE ": %s", supervisor->state_dir, problem);
    Message news = health_message(&supervisor->log.health);
    const Workspace *each;
    TAILQ_FOREACH (each, &supervisor->workspaces, entry)
        if (each->generation > 0)
            link_send_message(workspace_link(each), &news);
    if (!supervisor->log.has_recorded)
        TAILQ_EACH_SAFE (workspace, &supervisor->workspaces, entry)
            workspace_end(workspace, supervisor->store_problem);
}

static bool on_health(Supervisor *supervisor, const Message_store_health *message) {
    AuditdState *log = &supervisor->log;
    if (!health_read(&log->health, message))
        return false;
    if (!supervisor->auditd.child->ready) {
        on_unusable(supervisor, health_words(&log->health).text);
    } else if (log->health.recording) {
        if (!log->has_recorded)
            store_folder_remember(supervisor->state_dir);
        log->has_recorded = true;
        log->loss = (Error){0};
    }
    return true;
}

static bool on_message(void *context, Message *message) {
    Supervisor *supervisor = context;
    if (message->type == MESSAGE_store_health)
        return on_health(supervisor, &message->store_health);
    if (message->type == MESSAGE_store_lost) {
        supervisor->log.reopening = true;
        if (message->store_lost.loss[0])
            error_set(&supervisor->log.loss, "%s", message->store_lost.loss);
        return true;
    }
    if (message->type != MESSAGE_peer_fault)
        return gather_take(NULL, supervisor->auditd.child, message);
    Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (child_writes_records(child) && child->origin == message->peer_fault.origin)
            break;
    if (child)
        child_kill(child, message->peer_fault.fault);
    else
        log_line("auditd reports that %s", message->peer_fault.fault);
    return true;
}

static bool start_auditd(Supervisor *supervisor, Error *error);

/* Every record is stored by now, but the log would seem to have a gap unless an auditd ends it. */
static void on_ended_at_stop(Supervisor *supervisor, const Child *child) {
    AUTO_FREE char *fate = child_fate(child);
    supervisor->auditd.child = NULL;
    if (child->status == 0)
        return;
    if (supervisor->log.last_starts++ < MAX_LAST_STARTS && start_auditd(supervisor, IGNORE_ERROR))
        audit_stop(supervisor);
    else
        drain_note_loss(supervisor, fate);
}

static void on_ended(void *context, Child *child) {
    Supervisor *supervisor = context;
    if (child->ready)
        free(steal(&supervisor->store_problem));
    if (supervisor->phase == PHASE_ENDING_AUDITD) {
        on_ended_at_stop(supervisor, child);
        return;
    }
    service_restart_later(&supervisor->auditd);
    if (supervisor->log.reopening) {
        supervisor->log.reopening = false;
        supervisor->log.health = (Health){0};
        supervisor->auditd.failures = 0;
        timer_start(supervisor->auditd.restart, REOPEN_WAIT_MS);
    }
}

void audit_check_folder(Supervisor *supervisor) {
    AuditdState *log = &supervisor->log;
    if (!supervisor->auditd.child || log->reopening ||
        store_folder_inode(supervisor->state_dir) == log->folder)
        return;
    log->reopening = true;
    error_set(&log->loss, "the store's folder was deleted, moved or replaced while Postern ran");
    child_kill(supervisor->auditd.child, log->loss.text);
}

void audit_configure(Supervisor *supervisor) {
    const AuditSettings *audit = &supervisor->audit;
    bool has_config =
        audit->states_age || audit->states_size || access(supervisor->config_path, F_OK) == 0;
    link_send(child_link(supervisor->auditd.child), store_configure, audit->keep_ms,
              audit->max_bytes, {(const char *)audit->key, audit->has_key ? sizeof(audit->key) : 0},
              has_config ? supervisor->config_path : "", audit->states_age, audit->states_size);
    forward_configure(supervisor);
}

static bool start_auditd(Supervisor *supervisor, Error *error) {
    AUTO_FREE char *folder = xprintf("%s/" STATE_STORE, supervisor->state_dir);
    ChildSpec spec = {
        .role = ROLE_AUDITD, .folder = folder, .handler = {on_message, on_ended, supervisor}};
    AuditdState *log = &supervisor->log;
    if (orphan_check(supervisor) == ORPHAN_WITHOUT_FOLDER)
        return error_set(error, "the state folder %s has gone", supervisor->state_dir);
    if (!log->loss.text[0] && store_folder_lost_log(supervisor->state_dir))
        error_set(&log->loss, "the earlier log was deleted or moved, so a new one began");
    if (!store_folder_prepare(folder, &supervisor->multiuser, error) ||
        !(supervisor->auditd.child = child_start(supervisor, &spec, error)))
        return false;

    log->folder = store_folder_inode(supervisor->state_dir);
    audit_configure(supervisor);
    if (log->loss.text[0])
        link_send(supervisor->auditd.child->link, store_lost, log->loss.text);
    int own = audit_link(supervisor, ROLE_SUPERVISOR, supervisor->origin, supervisor->user, "");
    if (own >= 0)
        store_attach(supervisor->store, own);
    Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (child_writes_records(child) && child->link)
            audit_wire(child);
    link_send(supervisor->auditd.child->link, store_recover);
    return true;
}

static void on_restart(void *context) {
    Supervisor *supervisor = context;
    Error error;
    if (supervisor->drain.given_up || start_auditd(supervisor, &error))
        return;
    log_line("%s", error.text);
    supervisor->log.health = (Health){HEALTH_UNWRITABLE, .problem = error,
                                      .remedy = {"Check the state folder and the installation"}};
    service_restart_later(&supervisor->auditd);
}

bool audit_start(Supervisor *supervisor, Error *error) {
    supervisor->store = store_new(ROLE_SUPERVISOR);
    supervisor->origin = origin_new();
    supervisor->auditd.restart = timer_new(on_restart, supervisor);
    return start_auditd(supervisor, error);
}

void audit_stop(Supervisor *supervisor) {
    timer_stop(supervisor->auditd.restart);
    if (supervisor->drain.given_up)
        child_dismiss(&supervisor->auditd.child);
    else
        link_send(child_link(supervisor->auditd.child), store_finish);
    forward_stop(supervisor);
}
