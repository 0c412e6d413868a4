#include "supervisor/daemon/workspace/session.h"

#include "protocol/redact/redact.h"
#include "supervisor/daemon/connectors/forward.h"
#include "supervisor/daemon/workspace/approval.h"
#include "supervisor/daemon/workspace/ticket.h"
#include "supervisor/daemon/workspace/workspace_context.h"

static void session_unbind(Session *session) {
    VEC_EACH (launch, &session->servers)
        launch_drop(*launch);
    vec_clear(&session->servers);
    launch_drop(steal(&session->commands));
    expanded_clear(&session->review);
    free(steal(&session->review_problem));
    strings_clear(&session->own_fingerprints);
    strings_clear(&session->all_fingerprints);
}

static void bind_config(Session *session) {
    const Workspace *workspace = session->workspace;
    WITH_RIGHTS_OF(workspace->service_user);
    List environment = strings_list(&session->environment);
    Variables variables = {environment, workspace->ctx.workspace, workspace->ctx.home, true};
    Error error;
    session_unbind(session);
    session->commands = launch_for_commands(workspace, environment);
    if (workspace->config->review_api == REVIEW_NONE)
        session->review_problem = xstrdup("no review model is set under \"review\" in the config");
    else if (!expand_review(&session->review, workspace->config, &variables, &error))
        session->review_problem = xstrdup(error.text);

    fingerprints_add(&session->own_fingerprints, strings_list(&session->review.secrets));
    forward_add_fingerprints(workspace->supervisor, &session->own_fingerprints);
    strings_add_all(&session->own_fingerprints, strings_list(&session->commands->fingerprints));
    strings_add_all(&session->all_fingerprints, strings_list(&session->own_fingerprints));
    VEC_EACH (server, &workspace->config->servers) {
        Launch *launch = launch_for_server(workspace, server, environment, session->server_umask);
        vec_push(&session->servers, launch);
        strings_add_all(&session->all_fingerprints, strings_list(&launch->fingerprints));
    }
}

void session_bind(Session *session) {
    /* A carried server stays as it is, until the broker that asked for it lets it go. */
    if (!workspace_is_global(session->workspace))
        bind_config(session);
    VEC_EACH (launch, &session->servers)
        workspace_context_protect(session->workspace, strings_list(&(*launch)->programs));
}

static void send_masks(const Session *session, const Launch *launch) {
    VEC_EACH (mask, &launch->masks)
        link_send(workspace_link(session->workspace), mask, .fingerprints = *mask);
}

static void send_bindings(const Session *session) {
    if (session->commands)
        send_masks(session, session->commands);
    VEC_EACH (each, &session->servers) {
        const Launch *launch = *each;
        send_masks(session, launch);
        link_send(workspace_link(session->workspace), binding, .server = launch->server,
                  .key = launch->key.hex, .identity = launch->identity.hex,
                  .problem = launch->problem, .cwd = launch->cwd,
                  .roots = strings_list(&launch->roots),
                  .writable = strings_list(&launch->writable),
                  .secrets = strings_list(&launch->fingerprints));
    }
}

void session_send_rebind(const Session *session) {
    send_bindings(session);
    link_send(workspace_link(session->workspace), session_rebind, .session = session->id,
              .secrets = strings_list(&session->own_fingerprints));
}

static void session_host(Session *session, const Hosting *hosting) {
    session->hosted = true;
    strings_add_all(&session->agent_rules, strings_list(&hosting->agent_rules));
    session->unattended = hosting->unattended;
    if (str(hosting->intent).len == 0)
        return;
    AUTO(Redactor) *redactor = redactor_new(NULL);
    SCOPED(Buf) text = {0};
    redactor_add_fingerprints(redactor, strings_list(&session->all_fingerprints));
    redact_text(redactor, &text, str(hosting->intent));
    session->intent = buf_take(&text);
}

Session *session_open(Workspace *workspace, const SessionSpec *spec) {
    bool named = spec->run[0];
    bool from_shell = spec->verb != SESSION_VERB_STDIO && !spec->proxied && !spec->asked;
    Session *session = NEW(Session);
    session->workspace = workspace;
    session->id = ++workspace->supervisor->serial;
    session->run = xstrdup(named ? spec->run : uuid_new().text);
    session->scope = xstrdup(from_shell && !named ? SCOPE_COMMAND_LINE : session->run);
    session->is_hook = spec->verb == SESSION_VERB_HOOK;
    session->umask = spec->umask;
    session->server_umask = spec->hosting ? spec->hosting->umask : spec->umask;
    session->ended = spec->ended;
    session->context = spec->context;
    strings_add_all(&session->environment, spec->environment);
    if (spec->asked)
        caller_take(&session->caller, spec->asked);
    if (spec->proxied)
        vec_push(&session->servers, launch_keep(spec->proxied));
    TAILQ_INSERT_TAIL(&workspace->sessions, session, entry);

    session_bind(session);
    const Hosting hosting = spec->hosting ? *spec->hosting : (Hosting){0};
    if (spec->hosting)
        session_host(session, &hosting);
    workspace_configure(workspace);
    send_bindings(session);
    const Launch *commands = session->commands;
    if (spec->asked)
        link_send(workspace_link(workspace), session_admitted, .id = spec->asked->id,
                  .session = session->id, .run = session->run,
                  .secrets = strings_list(&session->own_fingerprints));
    else
        link_send(workspace_link(workspace), session_open, .session = session->id,
                  .verb = spec->verb, .run = session->run, .named = named, .scope = session->scope,
                  .batch = spec->batch, .secrets = strings_list(&session->own_fingerprints),
                  .hosted = session->hosted, .ci = hosting.ci, .run_ms = hosting.limit_ms,
                  .intent = session->intent,
                  .may_read = commands ? strings_list(&commands->read) : NULL,
                  .may_write = commands ? strings_list(&commands->write) : NULL, .in = spec->in,
                  .out = spec->out);
    supervisor_changed(workspace->supervisor);
    return session;
}

Session *session_find(const Workspace *workspace, uint64_t id) {
    Session *session;
    TAILQ_FOREACH (session, &workspace->sessions, entry)
        if (session->id == id)
            break;
    return session;
}

Launch *sessions_find_launch(const Workspace *workspace, const char *key) {
    const Session *session;
    TAILQ_FOREACH (session, &workspace->sessions, entry)
        VEC_EACH (launch, &session->servers)
            if (streq((*launch)->key.hex, key))
                return *launch;
    return NULL;
}

static void session_free(Session *session) {
    TAILQ_REMOVE(&session->workspace->sessions, session, entry);
    supervisor_changed(session->workspace->supervisor);
    approvals_forget_session(session);
    tickets_forget_session(session);
    session_unbind(session);
    strings_clear(&session->environment);
    caller_clear(&session->caller);
    free(session->intent);
    strings_clear(&session->agent_rules);
    free(session->run);
    free(session->scope);
    free(session);
}

void session_close(Session *session) {
    if (!session)
        return;
    link_send(workspace_link(session->workspace), session_close, .session = session->id);
    session->ended = NULL;
    if (!session->is_hook)
        session_free(session);
}

void session_end(Session *session, const char *problem) {
    if (session->ended)
        session->ended(session->context, problem);
    session_free(session);
}

void session_take_closed(Workspace *workspace, const Message_session_closed *closed) {
    Session *session = session_find(workspace, closed->session);
    if (session)
        session_end(session, workspace->ending ? workspace->ending : closed->problem);
}
