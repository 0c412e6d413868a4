#include "supervisor/supervisor.h"

#include "protocol/runtime/digest.h"
#include "protocol/runtime/landlock.h"
#include "protocol/runtime/log.h"
#include "supervisor/audit.h"
#include "supervisor/child.h"
#include "supervisor/client.h"
#include "supervisor/forward.h"
#include "supervisor/listener.h"
#include "supervisor/reload.h"
#include "supervisor/remote.h"
#include "supervisor/tenancy.h"
#include "supervisor/workspace.h"

#include <pwd.h>
#include <unistd.h>

#define MOST_LOSSES 32
#define FIRST_COMMAND_WAIT_MS 2000
#define LAST_FLUSH_WAIT_MS 5000

char *account_name(uid_t uid) {
    const struct passwd *account = getpwuid(uid);
    return account ? xstrdup(account->pw_name) : xprintf("%u", uid);
}

void supervisor_note_loss(Supervisor *supervisor, const char *loss) {
    AUTO_FREE char *brief = str_dup(str_head(str(loss), KIB));
    if (supervisor->losses.count < MOST_LOSSES &&
        !list_has(strings_list(&supervisor->losses), brief))
        strings_add(&supervisor->losses, brief);
}

static void record_self(Supervisor *supervisor, const char *action) {
    SCOPED(Buf) fields = audit_fields(action);
    json_add_text(&fields, "role", role_name(ROLE_SUPERVISOR));
    json_add_number(&fields, "pid", (uint64_t)getpid());
    json_add_text(&fields, "version", POSTERN_VERSION);
    json_add_list(&fields, "losses", strings_list(&supervisor->losses));
    audit_record(supervisor, (Message_record){.event = "process"}, &fields);
}

static bool is_busy(const Supervisor *supervisor) {
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->session || client->login || client->watching || client->has_store ||
            client->held)
            return true;
    const Workspace *workspace;
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry)
        if (!TAILQ_EMPTY(&workspace->tickets))
            return true;
    return !TAILQ_EMPTY(&supervisor->approvals);
}

bool supervisor_is_idle(const Supervisor *supervisor) {
    return supervisor->on_demand && !is_busy(supervisor);
}

static bool only_auditd_is_left(const Supervisor *supervisor) {
    const Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (child->role != ROLE_AUDITD && !forward_has_child(child))
            return false;
    return TAILQ_EMPTY(&supervisor->workspaces);
}

static void on_last_flush(void *context, const char *problem) {
    Supervisor *supervisor = context;
    if (problem)
        log_line("the last records may be lost: %s", problem);
    supervisor->last_sync = NULL;
    supervisor->phase = PHASE_ENDING_AUDITD;
    timer_stop(supervisor->deadline);
    audit_stop(supervisor);
    supervisor_changed(supervisor);
}

static void on_deadline(void *context) {
    Supervisor *supervisor = context;
    if (supervisor->phase == PHASE_FLUSHING) {
        store_cancel(&supervisor->last_sync);
        on_last_flush(supervisor, "auditd does not answer");
    } else if (!is_busy(supervisor)) {
        supervisor_stop(supervisor);
    }
}

static void watch_idleness(Supervisor *supervisor) {
    uint64_t wait = supervisor->config->timeouts.supervisor;
    if (!supervisor->config_claimed)
        wait = MAX(wait, FIRST_COMMAND_WAIT_MS);
    if (is_busy(supervisor))
        timer_stop(supervisor->deadline);
    else if (!timer_running(supervisor->deadline))
        timer_start(supervisor->deadline, wait);
}

static void on_settle(void *context) {
    Supervisor *supervisor = context;
    if (supervisor->phase == PHASE_SERVING && supervisor->on_demand) {
        watch_idleness(supervisor);
    } else if (supervisor->phase == PHASE_ENDING_WORKSPACES && only_auditd_is_left(supervisor)) {
        supervisor->phase = PHASE_FLUSHING;
        record_self(supervisor, "exit");
        supervisor->last_sync = store_sync(supervisor->store, on_last_flush, supervisor);
        timer_start(supervisor->deadline, audit_problem(supervisor) ? 0 : LAST_FLUSH_WAIT_MS);
    } else if (supervisor->phase == PHASE_ENDING_AUDITD && TAILQ_EMPTY(&supervisor->children)) {
        event_base_loopbreak(loop());
    }
}

void supervisor_changed(Supervisor *supervisor) {
    timer_start(supervisor->settle, 0);
}

void supervisor_stop(Supervisor *supervisor) {
    if (supervisor->phase != PHASE_SERVING)
        return;
    supervisor->phase = PHASE_ENDING_WORKSPACES;
    timer_stop(supervisor->deadline);
    TAILQ_EACH_SAFE (workspace, &supervisor->workspaces, entry)
        workspace_end(workspace, "the supervisor was stopped");
    reload_cancel(supervisor);
    clients_resume(supervisor, "the supervisor is stopping");
    listeners_stop(supervisor);
    remote_logins_stop(supervisor);
    supervisor_changed(supervisor);
}

bool supervisor_start(Supervisor *supervisor, Error *error) {
    TAILQ_INIT(&supervisor->clients);
    TAILQ_INIT(&supervisor->workspaces);
    TAILQ_INIT(&supervisor->approvals);
    TAILQ_INIT(&supervisor->remotes);
    TAILQ_INIT(&supervisor->forwarders);
    TAILQ_INIT(&supervisor->children);
    TAILQ_INIT(&supervisor->listeners);
    TAILQ_INIT(&supervisor->next_listeners);
    supervisor->settle = timer_new(on_settle, supervisor);
    supervisor->deadline = timer_new(on_deadline, supervisor);
    supervisor->user = account_name(geteuid());
    supervisor->config_claimed = !supervisor->on_demand;
    random_hex(supervisor->salt, sizeof(supervisor->salt));
    if (landlock_abi() == 0)
        supervisor_note_loss(supervisor,
                             "Postern's own processes are not held to their files by Landlock");

    if (!reload_first(supervisor, error) || !audit_start(supervisor, error))
        return false;
    tenancy_note_losses(supervisor);
    record_self(supervisor, "start");
    reload_record_first(supervisor);
    supervisor_changed(supervisor);
    return true;
}
