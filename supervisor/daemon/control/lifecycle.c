#include "supervisor/daemon/core/supervisor.h"

#include "protocol/base/digest.h"
#include "protocol/base/log.h"
#include "protocol/confine/landlock.h"
#include "supervisor/daemon/connectors/forward.h"
#include "supervisor/daemon/connectors/listener.h"
#include "supervisor/daemon/connectors/remote.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/drain.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/control/orphan.h"
#include "supervisor/daemon/control/reload.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/resolver.h"
#include "supervisor/daemon/workspace/run_sandbox.h"
#include "supervisor/daemon/workspace/workspace.h"

#include <unistd.h>

#define FIRST_COMMAND_WAIT_MS 2000
#define IDLE_RETRY_MS 1000

static void record_self(Supervisor *supervisor, const char *action) {
    SCOPED(Buf) fields = audit_fields(action);
    json_add_text(&fields, "role", role_name(ROLE_SUPERVISOR));
    json_add_number(&fields, "pid", (uint64_t)getpid());
    json_add_text(&fields, "version", POSTERN_VERSION);
    json_add_list(&fields, "losses", strings_list(&supervisor->losses));
    audit_record(supervisor, (Message_record){.event = "process"}, &fields);
}

static void record_ci_job(Supervisor *supervisor) {
    if (!getenv(CI_JOB_VARIABLE))
        return;
    SCOPED(Buf) fields = audit_fields("start");
    json_add_text(&fields, "repository", getenv(CI_REPOSITORY_VARIABLE));
    json_add_text(&fields, "commit", getenv(CI_COMMIT_VARIABLE));
    json_add_text(&fields, "job", getenv(CI_JOB_VARIABLE));
    audit_record(supervisor, (Message_record){.event = "ci"}, &fields);
}

static bool is_busy(const Supervisor *supervisor) {
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->session || client->login || client->watching || client->has_store ||
            client->held || client->placing || client->awaits_reload)
            return true;
    const Workspace *workspace;
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry)
        if (!TAILQ_EMPTY(&workspace->tickets) || run_sandboxes_hold_something(workspace))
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

static void end_auditd(Supervisor *supervisor) {
    supervisor->phase = PHASE_ENDING_AUDITD;
    audit_stop(supervisor);
    supervisor_changed(supervisor);
}

static void on_drain_progress(void *context, bool drained) {
    Supervisor *supervisor = context;
    drain_note_progress(supervisor);
    if (drained && supervisor->phase == PHASE_FLUSHING)
        end_auditd(supervisor);
}

/* To exit would lose the records that wait, and the only account of what is wrong. */
static void exit_if_idle(Supervisor *supervisor) {
    if (is_busy(supervisor))
        return;
    if (supervisor->log.has_recorded && store_trouble(supervisor->store)) {
        timer_start(supervisor->deadline, IDLE_RETRY_MS);
        return;
    }
    supervisor_stop(supervisor);
    supervisor->drain.unasked = true;
}

static void on_deadline(void *context) {
    Supervisor *supervisor = context;
    if (supervisor->phase == PHASE_SERVING) {
        exit_if_idle(supervisor);
        return;
    }
    timer_start(supervisor->deadline, DRAIN_LOOK_MS);
    drain_look(supervisor);
    if (supervisor->drain.given_up && supervisor->phase == PHASE_FLUSHING)
        end_auditd(supervisor);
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
    clients_answer_reload(supervisor);
    if (supervisor->phase == PHASE_SERVING && supervisor->on_demand) {
        watch_idleness(supervisor);
    } else if (supervisor->phase == PHASE_ENDING_WORKSPACES && only_auditd_is_left(supervisor)) {
        supervisor->phase = PHASE_FLUSHING;
        record_self(supervisor, "exit");
        store_drain(supervisor->store, on_drain_progress, supervisor);
    } else if (supervisor->phase == PHASE_ENDING_AUDITD && TAILQ_EMPTY(&supervisor->children)) {
        event_base_loopbreak(loop());
    }
}

void supervisor_stop(Supervisor *supervisor) {
    supervisor->drain.unasked = false;
    if (supervisor->phase != PHASE_SERVING)
        return;
    supervisor->phase = PHASE_ENDING_WORKSPACES;
    timer_start(supervisor->deadline, DRAIN_LOOK_MS);
    if (orphan_check(supervisor) == ORPHAN_NO)
        audit_check_folder(supervisor);
    TAILQ_EACH_SAFE (workspace, &supervisor->workspaces, entry)
        workspace_end(workspace, "the supervisor was stopped");
    resolvers_stop(supervisor);
    reload_cancel(supervisor);
    clients_resume(supervisor, "the supervisor is stopping");
    listeners_stop(supervisor);
    remote_logins_stop(supervisor);
    supervisor_changed(supervisor);
}

void supervisor_init(Supervisor *supervisor) {
    TAILQ_INIT(&supervisor->clients);
    TAILQ_INIT(&supervisor->workspaces);
    TAILQ_INIT(&supervisor->approvals);
    TAILQ_INIT(&supervisor->remotes);
    TAILQ_INIT(&supervisor->forwarders);
    TAILQ_INIT(&supervisor->children);
    TAILQ_INIT(&supervisor->resolvers);
    TAILQ_INIT(&supervisor->resolver_jobs);
    TAILQ_INIT(&supervisor->listeners);
    TAILQ_INIT(&supervisor->next_listeners);
    supervisor->settle = timer_new(on_settle, supervisor);
    supervisor->deadline = timer_new(on_deadline, supervisor);
    supervisor->user = account_name(geteuid());
}

bool supervisor_start(Supervisor *supervisor, Error *error) {
    supervisor->config_claimed = !supervisor->on_demand;
    random_hex(supervisor->salt, sizeof(supervisor->salt));
    if (landlock_abi() == 0)
        supervisor_note_loss(supervisor,
                             "Postern's own processes are not held to their files by Landlock");

    if (!reload_first(supervisor, error) || !audit_start(supervisor, error))
        return false;
    multiuser_note_losses(supervisor);
    record_self(supervisor, "start");
    reload_record_first(supervisor);
    record_ci_job(supervisor);
    supervisor_changed(supervisor);
    return true;
}
