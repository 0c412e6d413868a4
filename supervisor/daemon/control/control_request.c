/* What a command may ask on its link, and in which order each request is checked. */
#include "protocol/config/config_file.h"
#include "supervisor/daemon/connectors/forward.h"
#include "supervisor/daemon/connectors/listener.h"
#include "supervisor/daemon/connectors/remote.h"
#include "supervisor/daemon/control/api_keys.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/exposure.h"
#include "supervisor/daemon/control/guardrails.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/control/reload.h"
#include "supervisor/daemon/control/undo.h"
#include "supervisor/daemon/control/wind_down.h"
#include "supervisor/daemon/workspace/agent.h"
#include "supervisor/daemon/workspace/approval.h"
#include "supervisor/daemon/workspace/boundary.h"
#include "supervisor/daemon/workspace/effects.h"
#include "supervisor/daemon/workspace/project.h"
#include "supervisor/daemon/workspace/run_sandbox.h"
#include "supervisor/daemon/workspace/workspace_context.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static void on_session_ended(void *context, const char *problem) {
    Client *client = context;
    client->session = NULL;
    agent_free(client->agent);
    client_done(client, !problem[0], problem);
}

static bool names_other_config(const Client *client) {
    return client->config[0] && !streq(client->config, client->supervisor->config_path);
}

/* One that `grants` or a watcher started has a config only by default, and takes the first
 * session's. */
static bool check_config(const Client *client, MessageType request, Error *error) {
    const Supervisor *supervisor = client->supervisor;
    if (!names_other_config(client) || !supervisor->config_claimed)
        return true;
    /* Sandboxes guard the file and not each link to it, so only a person's reload follows one. */
    AUTO_FREE char *target = reload_path(supervisor);
    if (streq(client->config, target))
        return request == MESSAGE_reload ||
               error_set(error, "%s now leads to %s; run `postern reload` to put that in force",
                         supervisor->config_name, target);
    return error_set(error,
                     "the supervisor for %s runs with another config: %s, not %s. "
                     "%s, or give this config its own --state-dir",
                     supervisor->state_dir, supervisor->config_path, client->config,
                     supervisor->system ? "Name none" : "End it with `postern stop`");
}

/* Guardrails that a session counts on must not go missing because another started the supervisor.
 */
static bool check_guardrails(const Supervisor *supervisor, List environment, const char *real,
                             Error *error) {
    const char *named = list_value(environment, GUARDRAILS_VARIABLE);
    if (!named || !named[0])
        return true;
    return list_has(strings_list(&supervisor->config->guardrail_files), real) ||
           error_set(error,
                     "the supervisor for %s runs without the guardrails in %s. End it with "
                     "`postern stop`",
                     supervisor->state_dir, named);
}

bool client_attach(Client *client, Message_attach *attach, Error *error) {
    Supervisor *supervisor = client->supervisor;
    Agent *agent = client->agent ? client->agent : client->within;
    if (!(session_verb_may_attach(attach->verb) || (agent && attach->verb == SESSION_VERB_RUN)) ||
        (attach->run[0] && !run_id_valid(attach->run)) || attach->workspace[0] != '/')
        return error_set(error, "malformed request for a session");
    if (store_full(supervisor->store))
        return error_set(error, AUDIT_BACKLOG);
    if (!wind_down_admits(client, attach->verb, error))
        return false;
    /* A hosted agent's were checked when its run began. */
    if (!client->within &&
        !check_guardrails(supervisor, attach->env, client->place->guardrails, error))
        return false;
    Workspace *workspace = workspace_get(supervisor, &client->identity, client->place, error);
    if (!workspace)
        return false;
    if (client->agent && !agent_settle(agent, workspace, attach->run, error))
        return false;
    workspace_context_protect_moved(workspace, client->place);
    supervisor->config_claimed = true;
    if (!client->within && (workspace->project_untrusted || workspace->project_problem))
        link_send(client->link, notice,
                  workspace->project_problem
                      ?: PROJECT_FILE " is not trusted as it is now, so it does nothing. A person "
                                      "can review it with `postern trust`");
    link_send(client->link, attached);
    client->session = session_open(
        workspace,
        &(SessionSpec){.verb = (SessionVerb)attach->verb,
                       .run = attach->run,
                       .batch = attach->batch,
                       .umask = (mode_t)attach->umask,
                       .hosting = agent ? &agent->hosting : NULL,
                       .environment = supervisor->on_demand ? attach->env : (List)environ,
                       .traceparent = client->traceparent,
                       .in = steal_fd(&attach->in),
                       .out = steal_fd(&attach->out),
                       .agent = client->agent ? &client->agent->start->message.agent_start : NULL,
                       .bound = client->agent ? agent_take_launch : NULL,
                       .ended = on_session_ended,
                       .context = client});
    return true;
}

static void client_open_store(Client *client, const char *user) {
    bool approver = is_approver(client->supervisor, &client->identity);
    if (user[0] && !approver && !streq(user, client->user)) {
        client_done(client, false, ONLY_APPROVERS);
        return;
    }
    if (audit_problem(client->supervisor)) {
        client_done(client, false, audit_problem(client->supervisor));
        return;
    }
    client_close_store(client);
    client->store_user = xstrdup(user[0] ? user : client->user);
    client->store_end = audit_link_person(client->supervisor, client->store_user, !approver);
    int fd = fcntl(client->store_end, F_DUPFD_CLOEXEC, 0);
    if (fd >= 0)
        link_send(client->link, store_opened, .may_accept = approver, .link = fd);
    client->has_store = fd >= 0;
    client_done(client, fd >= 0, fd >= 0 ? "" : "auditd is restarting; try again in a moment");
}

static void record_person(Client *client, const char *event, const char *workspace, bool by_console,
                          Buf *fields) {
    const char *user = client->store_user;
    json_add_text(fields, "approver", client->user);
    json_add_text(fields, "via", by_console ? "console" : "cli");
    audit_record(client->supervisor,
                 (Message_record){.event = event, .user = user, .workspace = workspace}, fields);
    client_done(client, true, "");
}

static void record_pin(Client *client, const Message_pin_accepted *accepted) {
    SCOPED(Buf) fields = audit_fields("accept");
    json_add_text(&fields, "server", accepted->server);
    json_add_text(&fields, "sha256", accepted->sha256);
    record_person(client, "pin", accepted->workspace, accepted->by_console, &fields);
}

static void record_revocation(Client *client, const Message_grant_revoked *revoked) {
    SCOPED(Buf) fields = audit_fields("revoke");
    json_add_text(&fields, "grant_id", revoked->id);
    approvals_revoke(client->supervisor, client->store_user, revoked->id);
    boundaries_revoke(client->supervisor, client->store_user, revoked->id);
    run_sandboxes_revoke(client->supervisor, client->store_user, revoked->id);
    record_person(client, "approval", revoked->workspace, revoked->by_console, &fields);
}

static void report_status(Client *client) {
    const Supervisor *supervisor = client->supervisor;
    const Digest policy = config_file_digest(supervisor->file);
    AUTO_FREE char *version = config_file_version(supervisor->file);
    link_send(client->link, status_summary, .config = supervisor->config_path,
              .policy_sha256 = policy.hex, .policy_version = version,
              .policy_problem = supervisor->guardrails.problem.text,
              .draining = wind_down_is_on(supervisor), .on_demand = supervisor->on_demand,
              .losses = strings_list(&supervisor->losses));
    link_send(client->link, status_process, .role = ROLE_SUPERVISOR, .pid = (uint64_t)getpid());
    if (client_sees(client, supervisor->user))
        listeners_report(supervisor, client->link);
    gather_status(client);
}

static void stop_job(Client *client, const Message_job_stop *wish) {
    const Workspace *workspace;
    TAILQ_FOREACH (workspace, &client->supervisor->workspaces, entry)
        if (workspace->configured && client_sees(client, workspace->ctx.user))
            link_send(workspace_link(workspace), job_stop, .job = wish->job, .person = client->user,
                      .by_console = wish->by_console);
    client_done(client, true, "");
}

/* False for a fault. */
static bool serve(Client *client, Message *message) {
    Supervisor *supervisor = client->supervisor;
    Error error;
    switch (message->type) {
    case MESSAGE_attach:
        if (!client_attach(client, &message->attach, &error))
            client_done(client, false, error.text);
        return true;
    case MESSAGE_agent_start:
        if (!agent_start(client, message, &error))
            client_done(client, false, error.text);
        return true;
    case MESSAGE_login_open:
        if (!remote_login(client, &message->login_open, &error))
            client_done(client, false, error.text);
        return true;
    case MESSAGE_reload:
        client->awaits_reload = true;
        supervisor_changed(supervisor);
        return true;
    case MESSAGE_project_trust:
        client->awaits_reload = project_trust(client, &message->project_trust, &error);
        if (!client->awaits_reload)
            client_done(client, false, error.text);
        supervisor_changed(supervisor);
        return true;
    case MESSAGE_flush_all:
        gather_flush(client);
        return true;
    case MESSAGE_status_get:
        report_status(client);
        return true;
    case MESSAGE_port_connect:
        run_sandbox_connect(client, &message->port_connect);
        return true;
    case MESSAGE_port_expose:
        return exposure_open(client, &message->port_expose);
    case MESSAGE_undo_limits_get:
        undo_send_limits(client);
        return true;
    case MESSAGE_tool_changed:
        return effects_record_tool(client, &message->tool_changed);
    case MESSAGE_undo_report:
        return undo_record(client, &message->undo_report);
    case MESSAGE_job_stop:
        stop_job(client, &message->job_stop);
        return true;
    case MESSAGE_approvals_list:
        if (message->approvals_list.watch && !is_approver(supervisor, &client->identity)) {
            client_done(client, false, ONLY_APPROVERS);
            return true;
        }
        approvals_list(client, &message->approvals_list);
        client_done(client, true, "");
        return true;
    case MESSAGE_approval_decide:
        if (message->approval_decide.choice >= CHOICES)
            return false;
        approval_decide(client, message->approval_decide.id,
                        (Choice)message->approval_decide.choice);
        return true;
    case MESSAGE_become_approver:
        client->only_approves = true;
        client_done(client, true, "");
        return true;
    case MESSAGE_store_open:
        client_open_store(client, message->store_open.user);
        return true;
    case MESSAGE_key_change:
        api_keys_change(client, &message->key_change);
        return true;
    case MESSAGE_wind_down:
        wind_down_begin(client, message->wind_down.limit_ms);
        return true;
    case MESSAGE_stop_idle:
        client->awaits_exit = supervisor_is_idle(supervisor);
        if (client->awaits_exit)
            supervisor_stop(supervisor);
        else
            client_done(client, false, "it is in use");
        return true;
    case MESSAGE_pin_accepted:
        if (client->has_store)
            record_pin(client, &message->pin_accepted);
        return client->has_store;
    case MESSAGE_grant_revoked:
        if (client->has_store)
            record_revocation(client, &message->grant_revoked);
        return client->has_store;
    default:
        return false;
    }
}

static bool check_version(const Client *client, MessageType request, Error *error) {
    return request == MESSAGE_flush_all || streq(client->version, POSTERN_VERSION) ||
           error_set(error,
                     "the supervisor for %s is version " POSTERN_VERSION
                     ", and this command is %s. End it with `postern stop`",
                     client->supervisor->state_dir, client->version);
}

static bool opens_session(MessageType request) {
    return request == MESSAGE_attach || request == MESSAGE_agent_start;
}

static bool rereads_config(const Client *client, MessageType request) {
    return request == MESSAGE_reload || names_other_config(client) ||
           ((client->supervisor->on_demand || client->supervisor->reload) &&
            (opens_session(request) || request == MESSAGE_login_open));
}

/* `problem` is why the files as they are now are not in force, or NULL. A session can do with the
 * old policy. */
static bool serve_reread(Client *client, Message *message, const char *problem) {
    if (problem && (!opens_session(message->type) || names_other_config(client))) {
        client_done(client, false, problem);
        return true;
    }
    if (problem)
        link_send(client->link, notice, .text = problem);
    return serve(client, message);
}

static bool reread_and_serve(Client *client, Message *message) {
    Supervisor *supervisor = client->supervisor;
    AUTO_FREE char *own = message->type == MESSAGE_reload ? reload_path(supervisor)
                                                          : xstrdup(supervisor->config_path);
    const char *path = client->config[0] ? client->config : own;
    ReloadTrigger trigger = message->type == MESSAGE_reload ? RELOAD_BY_COMMAND : RELOAD_BY_SESSION;
    bool begins = !supervisor->reload;
    Error error;
    if (begins && !reload_begin(supervisor, path, trigger, &error))
        return serve_reread(client, message, error.text);
    if (!supervisor->reload || reload_delay(supervisor))
        return serve_reread(client, message, reload_delay(supervisor));
    if ((client->held = held_request_new(message, &error)))
        client->held->began_reload = begins;
    else
        client_done(client, false, error.text);
    return true;
}

/* For a request that the client may make. False for a fault. */
static bool dispatch(Client *client, Message *message) {
    Supervisor *supervisor = client->supervisor;
    Error error;
    if (supervisor->phase != PHASE_SERVING) {
        /* It finds the link closed once this supervisor has gone, and can then start the next. */
        link_pause(client->link, true);
        if (message->type == MESSAGE_attach)
            forward_cut_short(supervisor);
        return true;
    }
    if (!check_version(client, message->type, &error) ||
        !check_config(client, message->type, &error)) {
        client_done(client, false, error.text);
        return true;
    }
    if (opens_session(message->type))
        guardrails_look(supervisor);
    return rereads_config(client, message->type) ? reread_and_serve(client, message)
                                                 : serve(client, message);
}

/* The one that began the change comes first, so that it gets the config that it named. */
static Client *next_due(const Supervisor *supervisor) {
    Client *client, *next = NULL;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->held && client->held->due && (!next || client->held->began_reload))
            next = client;
    return next;
}

void clients_resume(Supervisor *supervisor, const char *problem) {
    Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->held)
            client->held->due = true;
    while ((client = next_due(supervisor))) {
        AUTO(HeldRequest) *held = steal(&client->held);
        /* The others came after the files were read, so they may count on a later save. */
        bool ok = held->began_reload && supervisor->phase == PHASE_SERVING
                      ? serve_reread(client, &held->message, problem)
                      : dispatch(client, &held->message);
        if (!ok)
            client_free(client);
    }
    supervisor_changed(supervisor);
}

void clients_answer_reload(Supervisor *supervisor) {
    const Workspace *workspace;
    Client *client;
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry)
        if (workspace->pending_config && !workspace->ending)
            return;
    TAILQ_FOREACH (client, &supervisor->clients, entry) {
        if (client->awaits_reload)
            client_done(client, true, supervisor->config_path);
        client->awaits_reload = false;
    }
}

static void on_placed(void *context) {
    Client *client = context;
    AUTO(HeldRequest) *held = steal(&client->placing);
    supervisor_changed(client->supervisor);
    if (!dispatch(client, &held->message))
        client_free(client);
}

/* For a request that names a workspace. A hosted agent chooses its own variables, so they move no
 * protected file. */
static void place_and_dispatch(Client *client, Message *message) {
    const bool is_attach = message->type == MESSAGE_attach,
               is_run = message->type == MESSAGE_agent_start;
    const char *path = is_attach ? message->attach.workspace
                       : is_run  ? message->agent_start.workspace
                                 : message->login_open.workspace;
    List environment = is_run                         ? message->agent_start.env
                       : is_attach && !client->within ? message->attach.env
                                                      : NULL;
    Error error;
    if (strlen(path) >= PATH_MAX)
        client_done(client, false, "the workspace's path is too long");
    else if (!(client->placing = held_request_new(message, &error)))
        client_done(client, false, error.text);
    else
        client->place =
            place_find(client->supervisor, &client->identity, path, environment, on_placed, client);
}

/* An agent gives its MCP servers few variables, so a hosted one has its run's to fall back on. */
static void note_traceparent(Client *client, const Message *message) {
    List environment =
        message->type == MESSAGE_attach ? message->attach.env : message->agent_start.env;
    const char *inherited = client->within ? client->within->owner->traceparent : "";
    const Str given = str(list_value(environment, TRACEPARENT_VARIABLE) ?: inherited);
    snprintf(client->traceparent, sizeof(client->traceparent), "%.*s",
             STR_FORMAT(str_head(given, TRACEPARENT_BYTES - 1)));
}

bool client_take(Client *client, Message *message) {
    Supervisor *supervisor = client->supervisor;
    bool serving = supervisor->phase == PHASE_SERVING;
    Error error;
    if (client->only_approves && message->type != MESSAGE_approvals_list &&
        message->type != MESSAGE_approval_decide)
        return false;
    if (message->type == MESSAGE_agent_signal)
        return agent_signal(client->agent, &message->agent_signal);
    if (message->type == MESSAGE_detach) {
        if (client->session)
            session_detach(client->session);
        return true;
    }
    if ((message->type == MESSAGE_hello) != !client->version || client->awaits_done)
        return false;
    if (message->type == MESSAGE_hello) {
        client->version = xstrdup(message->hello.version);
        client->config = xstrdup(message->hello.config);
        return true;
    }
    client->awaits_done = true;
    supervisor_changed(supervisor);
    if (opens_session(message->type))
        note_traceparent(client, message);
    if (!agents_admit(client, message, &error) || !may_request(client, message->type, &error)) {
        client_done(client, false, error.text);
        return true;
    }
    if (message->type == MESSAGE_port_connect && !exposure_covers(client, &message->port_connect)) {
        client_done(client, false, "that port is not exposed");
        return true;
    }
    if (message->type == MESSAGE_stop_all || (!serving && message->type == MESSAGE_flush_all)) {
        client->awaits_exit = true;
        supervisor_stop(supervisor);
        return true;
    }
    if (!serving || (!opens_session(message->type) && message->type != MESSAGE_login_open))
        return dispatch(client, message);
    place_free(steal(&client->place));
    place_and_dispatch(client, message);
    return true;
}
