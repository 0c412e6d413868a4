#include "supervisor/daemon/workspace/workspace.h"

#include "protocol/base/log.h"
#include "supervisor/daemon/connectors/egress.h"
#include "supervisor/daemon/connectors/listener.h"
#include "supervisor/daemon/connectors/review_connector.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/core/gather.h"
#include "supervisor/daemon/workspace/agent.h"
#include "supervisor/daemon/workspace/approval.h"
#include "supervisor/daemon/workspace/binder.h"
#include "supervisor/daemon/workspace/pool.h"
#include "supervisor/daemon/workspace/process.h"
#include "supervisor/daemon/workspace/project.h"
#include "supervisor/daemon/workspace/session.h"
#include "supervisor/daemon/workspace/ticket.h"
#include "supervisor/daemon/workspace/workspace_context.h"

#define REMOVED "the workspace was removed"
#define TICK_MS 1000
#define MAX_IDLE_TICKS 2

void workspace_send_config(Workspace *workspace, Child *child) {
    const WorkspaceContext *ctx = &workspace->ctx;
    bool cannot_approve = !is_approver(workspace->supervisor, &workspace->identity);
    if (cannot_approve) /* the agent's own prompt would let them approve */
        workspace->config->elicit = ELICIT_NONE;
    if (!link_send(child_link(child), configure, .config = buf_str(&workspace->config->shared),
                   .workspace = ctx->workspace, .user = ctx->user,
                   .groups = strings_list(&ctx->groups), .home = ctx->home,
                   .own = strings_list(&ctx->own), .programs = strings_list(&ctx->programs),
                   .moved = strings_list(&ctx->moved), .cannot_approve = cannot_approve))
        child_kill(child, "it could not be given the config");
}

static void wire_reviewer(Workspace *workspace) {
    Child *reviewer = workspace->reviewer.child;
    int ends[2];
    Error error;
    if (!reviewer)
        return;
    if (!link_pair(ends, &error)) {
        child_kill(reviewer, error.text);
        return;
    }
    link_send(reviewer->link, wire, .role = ROLE_BROKER, .link = ends[0]);
    link_send(workspace_link(workspace), wire, .role = ROLE_REVIEWER, .link = ends[1]);
    audit_wire(reviewer);
}

void workspace_configure(Workspace *workspace) {
    if (workspace->configured)
        return;
    workspace->configured = true;
    workspace_send_config(workspace, workspace->broker);
    workspace_send_config(workspace, workspace->reviewer.child);
    launchers_configure(workspace);
    if (workspace->generation > 0)
        return;
    workspace->generation = 1;
    audit_wire(workspace->broker);
    wire_reviewer(workspace);
}

void workspace_reload(Workspace *workspace, Config *config) {
    Session *session;
    config_settings_free(workspace->pending_config);
    workspace->pending_config = config;
    TAILQ_FOREACH (session, &workspace->sessions, entry)
        if (session->binder)
            binder_restart(session->binder);
    pool_check(workspace);
    workspace_changed(workspace);
}

static bool reload_is_ready(const Workspace *workspace) {
    const Session *session;
    TAILQ_FOREACH (session, &workspace->sessions, entry)
        if (!session->start && binder_is_busy(session->binder))
            return false;
    VEC_EACH (check, &workspace->checks)
        if (binder_is_busy(*check))
            return false;
    return true;
}

/* In one step, so that no call meets the new policy with the old launches, or the reverse. */
static void finish_reload(Workspace *workspace) {
    Session *session;
    run_sandboxes_reload(workspace, workspace->pending_config);
    config_settings_free(workspace->config);
    workspace->config = steal(&workspace->pending_config);
    /* An agent outlasts a reload, unlike the servers and commands that it narrows. */
    TAILQ_EACH_SAFE (process, &workspace->processes, entry)
        if (process->launch->agent)
            egress_take_caps(&process->egress, strings_list(&workspace->config->host_caps));
    workspace->generation++;
    workspace->configured = false;
    workspace_context_protect_own(workspace);
    TAILQ_FOREACH (session, &workspace->sessions, entry)
        if (!session->start)
            session_bind(session);
    pool_reload(workspace);
    workspace_configure(workspace);
    TAILQ_FOREACH (session, &workspace->sessions, entry)
        if (!session->start)
            session_send_rebind(session);
    pool_trim(workspace->supervisor, workspace->identity.uid);
    supervisor_changed(workspace->supervisor);
}

static void on_settle(void *context) {
    Workspace *workspace = context;
    Session *session;
    if (workspace->pending_config && !workspace->ending) {
        if (!reload_is_ready(workspace))
            return;
        finish_reload(workspace);
    }
    /* One at a time, since the start or end of one can end others. */
    TAILQ_FOREACH (session, &workspace->sessions, entry) {
        if (session->start && !binder_is_busy(session->binder)) {
            workspace_changed(workspace);
            session_settle(session);
            return;
        }
    }
}

static void workspace_free(Workspace *workspace) {
    TAILQ_REMOVE(&workspace->supervisor->workspaces, workspace, entry);
    supervisor_changed(workspace->supervisor);
    pool_check_end(workspace);
    timer_free(workspace->settle);
    timer_free(workspace->tick);
    timer_free(workspace->reviewer.restart);
    close_fd(&workspace->folder);
    workspace_context_clear(&workspace->ctx);
    config_settings_free(workspace->config);
    config_settings_free(workspace->pending_config);
    buf_clear(&workspace->project);
    free(workspace->project_problem);
    free(workspace->folder_path);
    free(workspace->ending);
    free(workspace);
}

static void free_if_vacant(Workspace *workspace) {
    if (!workspace->reviewer.child && TAILQ_EMPTY(&workspace->processes))
        workspace_free(workspace);
}

void workspace_note_process_ended(Workspace *workspace) {
    if (!workspace->broker)
        timer_start(workspace->tick, 0);
}

void workspace_end(Workspace *workspace, const char *reason) {
    if (workspace->ending)
        return;
    workspace->ending = xstrdup(reason);
    link_send(workspace_link(workspace), finish);
    child_expect_exit(workspace->broker);
}

/* A child is believed about its own workspace's children, and never about auditd, which serves
 * everyone. */
static bool on_peer_fault(Workspace *workspace, const Child *accuser,
                          const Message_peer_fault *report) {
    if (accuser->role == ROLE_BROKER && report->role == ROLE_REVIEWER) {
        child_kill(workspace->reviewer.child, report->fault);
    } else if (accuser->role == ROLE_REVIEWER && report->role == ROLE_BROKER) {
        child_kill(workspace->broker, report->fault);
    } else if (accuser->role == ROLE_REVIEWER && report->role == ROLE_CONNECTOR) {
        VEC_EACH (connector, &workspace->connectors)
            child_kill(connector->child, report->fault);
    } else {
        return false;
    }
    return true;
}

static bool on_reviewer_message(void *context, Message *message) {
    Workspace *workspace = context;
    switch (message->type) {
    case MESSAGE_command_verdict:
        return ticket_take_verdict(workspace, &message->command_verdict);
    case MESSAGE_peer_fault:
        return on_peer_fault(workspace, workspace->reviewer.child, &message->peer_fault);
    default:
        return gather_take(workspace, workspace->reviewer.child, message);
    }
}

static void on_reviewer_ended(void *context, Child *child) {
    Workspace *workspace = context;
    if (!workspace->broker) {
        workspace->reviewer.child = NULL;
        free_if_vacant(workspace);
        return;
    }
    AUTO_FREE char *fate = child_fate(child);
    service_restart_later(&workspace->reviewer);
    tickets_lose_reviewer(workspace, fate);
    review_connectors_release(workspace);
}

static void start_reviewer(void *context) {
    Workspace *workspace = context;
    Error error;
    ChildSpec spec = {.role = ROLE_REVIEWER,
                      .acts_for = workspace,
                      .folder = workspace->ctx.workspace,
                      .ctx = &workspace->ctx,
                      .handler = {on_reviewer_message, on_reviewer_ended, workspace}};
    if (workspace->ending)
        return;
    workspace->reviewer.child = child_start(workspace->supervisor, &spec, &error);
    if (!workspace->reviewer.child) {
        log_line("%s", error.text);
        service_restart_later(&workspace->reviewer);
    } else if (workspace->generation > 0) {
        workspace_send_config(workspace, workspace->reviewer.child);
        wire_reviewer(workspace);
        launchers_wire(workspace);
        tickets_resume(workspace);
    }
}

static bool on_broker_message(void *context, Message *message) {
    Workspace *workspace = context;
    switch (message->type) {
    case MESSAGE_session_closed:
        session_take_closed(workspace, &message->session_closed);
        return true;
    case MESSAGE_session_ask:
        listener_open_session(workspace, &message->session_ask);
        return true;
    case MESSAGE_jwks_ask:
        listener_renew_jwks(workspace, message->jwks_ask.listener);
        return true;
    case MESSAGE_server_start:
        return process_start_server(workspace, &message->server_start);
    case MESSAGE_server_used:
        pool_take_use(workspace, &message->server_used);
        return true;
    case MESSAGE_process_stop:
        ticket_give_up(workspace, message->process_stop.id);
        process_stop(workspace, message->process_stop.id);
        return true;
    case MESSAGE_agent_turn:
        agent_take_turn(session_find(workspace, message->agent_turn.session), message);
        return true;
    case MESSAGE_jobs_unread:
        workspace->jobs_unread = message->jobs_unread.any;
        return true;
    case MESSAGE_process_resize:
        process_resize(workspace, &message->process_resize);
        return true;
    case MESSAGE_command_submit:
        return ticket_submit(workspace, &message->command_submit);
    case MESSAGE_command_start:
        return ticket_redeem(workspace, &message->command_start);
    case MESSAGE_approval_ask:
        return approval_ask(workspace, &message->approval_ask);
    case MESSAGE_approval_elicited:
        approval_note_elicited(workspace, &message->approval_elicited);
        return true;
    case MESSAGE_boundary_elicited:
        approval_take_elicited(workspace, &message->boundary_elicited);
        return true;
    case MESSAGE_approval_leave:
        approval_leave(workspace, &message->approval_leave);
        return true;
    case MESSAGE_peer_fault:
        return on_peer_fault(workspace, workspace->broker, &message->peer_fault);
    default:
        return gather_take(workspace, workspace->broker, message);
    }
}

/* Ready for the agents that come back. It has no session yet, so if it dies too, none follows. */
static void replace_broker(const Workspace *lost) {
    const Place place = {.path = lost->ctx.workspace,
                         .home = lost->ctx.home,
                         .folder = lost->folder,
                         .moved = lost->ctx.moved,
                         .project = lost->project};
    if (!workspace_context_was_removed(lost))
        workspace_get(lost->supervisor, &lost->identity, &place, IGNORE_ERROR);
}

static void on_broker_ended(void *context, Child *child) {
    Workspace *workspace = context;
    Child *reviewer = workspace->reviewer.child;
    bool was_in_use = !workspace->ending && !TAILQ_EMPTY(&workspace->sessions);
    workspace->broker = NULL;
    if (!workspace->ending)
        workspace->ending = child_fate(child);
    timer_stop(workspace->tick);
    while (!TAILQ_EMPTY(&workspace->sessions))
        session_end(TAILQ_FIRST(&workspace->sessions), workspace->ending);
    processes_abandon(workspace);
    run_sandboxes_end(workspace);
    listeners_lose(workspace, child);
    review_connectors_release(workspace);
    link_send(child_link(workspace->supervisor->auditd.child), store_recover);
    if (was_in_use)
        replace_broker(workspace);
    if (reviewer) {
        link_send(reviewer->link, finish);
        child_expect_exit(reviewer);
    } else {
        free_if_vacant(workspace);
    }
}

static void end_if_removed(Workspace *workspace) {
    if (workspace_context_was_removed(workspace))
        workspace_end(workspace, REMOVED);
}

/* An unused broker stays for a moment, so that a script's commands share one. */
static void on_tick(void *context) {
    Workspace *workspace = context;
    if (!workspace->broker) {
        free_if_vacant(workspace);
        return;
    }
    run_sandboxes_expire(workspace);
    bool idle = TAILQ_EMPTY(&workspace->sessions) && TAILQ_EMPTY(&workspace->run_sandboxes) &&
                TAILQ_EMPTY(&workspace->processes) && !listeners_use(workspace) &&
                !workspace->jobs_unread;
    /* It could not exit anyway, and each later command would leave one more like it. */
    idle &= !audit_is_failing(workspace->supervisor);
    workspace->idle_ticks = idle ? workspace->idle_ticks + 1 : 0;
    if (workspace->idle_ticks > MAX_IDLE_TICKS)
        workspace_end(workspace, "the workspace was idle");
    end_if_removed(workspace);
    pool_trim(workspace->supervisor, workspace->identity.uid);
    timer_start(workspace->tick, TICK_MS);
}

static Workspace *workspace_new(Supervisor *supervisor, const Identity *identity,
                                const Place *place, Error *error) {
    Workspace *workspace = NEW(Workspace);
    workspace->supervisor = supervisor;
    workspace->identity = *identity;
    workspace->service_user = as_service_user(supervisor, &workspace->identity);
    workspace->folder = -1;
    workspace->settle = timer_new(on_settle, workspace);
    workspace->tick = timer_new(on_tick, workspace);
    workspace->reviewer.restart = timer_new(start_reviewer, workspace);
    TAILQ_INIT(&workspace->sessions);
    TAILQ_INIT(&workspace->processes);
    TAILQ_INIT(&workspace->run_sandboxes);
    TAILQ_INIT(&workspace->tickets);
    TAILQ_INSERT_TAIL(&supervisor->workspaces, workspace, entry);

    ChildSpec broker = {.role = ROLE_BROKER,
                        .ctx = &workspace->ctx,
                        .handler = {on_broker_message, on_broker_ended, workspace}};
    const bool opened = workspace_context_open(workspace, place, error);
    if (opened)
        project_take(workspace, buf_str(&place->project));
    if (!opened || !(workspace->config = project_settings(workspace, supervisor->file, error)) ||
        !(workspace->broker = child_start(supervisor, &broker, error))) {
        workspace_free(workspace);
        return NULL;
    }
    if (!workspace_is_global(workspace))
        start_reviewer(workspace);
    workspace_configure(workspace);
    timer_start(workspace->tick, TICK_MS);
    return workspace;
}

Workspace *workspace_get(Supervisor *supervisor, const Identity *identity, const Place *place,
                         Error *error) {
    Workspace *workspace;
    if (supervisor->phase != PHASE_SERVING) {
        error_set(error, "the supervisor is stopping");
        return NULL;
    }
    if (audit_problem(supervisor)) {
        error_set(error, "%s", audit_problem(supervisor));
        return NULL;
    }
    if (supervisor->guardrails.barred || place->problem) {
        error_set(error, "%s", place->problem ?: supervisor->guardrails.problem.text);
        return NULL;
    }
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry) {
        if (workspace->ending || workspace->identity.uid != identity->uid ||
            !streq(workspace->ctx.workspace, place->path) ||
            (workspace->service_user && !identity_equal(workspace->service_user, identity)))
            continue;
        if (!workspace_context_is_at(workspace, place))
            workspace_end(workspace, REMOVED);
        else
            project_take(workspace, buf_str(&place->project));
        workspace->idle_ticks = 0;
        if (!workspace->ending && !workspace->broker->leaving && !workspace->broker->fault)
            return workspace;
    }
    return may_add_workspace(supervisor, identity, error)
               ? workspace_new(supervisor, identity, place, error)
               : NULL;
}

Workspace *workspace_get_global(const Workspace *asker, Error *error) {
    const Place nowhere = {.path = "", .home = asker->ctx.home, .folder = -1};
    return workspace_get(asker->supervisor, &asker->identity, &nowhere, error);
}
