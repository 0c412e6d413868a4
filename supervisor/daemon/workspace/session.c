#include "supervisor/daemon/workspace/session.h"
#include "supervisor/daemon/connectors/listener.h"

#include "protocol/redact/redact.h"
#include "supervisor/daemon/connectors/forward.h"
#include "supervisor/daemon/workspace/approval.h"
#include "supervisor/daemon/workspace/binder.h"
#include "supervisor/daemon/workspace/effects.h"
#include "supervisor/daemon/workspace/run_sandbox.h"
#include "supervisor/daemon/workspace/ticket.h"
#include "supervisor/daemon/workspace/workspace_context.h"

/* What `session_open` will tell the broker. */
typedef struct SessionStart {
    SessionSpec spec; /* without `run`, `environment` and `asked`, which did not last */
    bool named;
    uint64_t asked_id;
} SessionStart;

static void session_unbind(Session *session) {
    VEC_EACH (launch, &session->servers)
        launch_drop(*launch);
    vec_clear(&session->servers);
    launch_drop(steal(&session->commands));
    launch_drop(steal(&session->review));
}

static void take_launches(Session *session) {
    const Binder *binder = session->binder;
    session_unbind(session);
    if (!binder->problem) { /* or else the secrets of the last time are all that is known */
        strings_clear(&session->own_fingerprints);
        strings_clear(&session->all_fingerprints);
    }
    forward_add_fingerprints(session->workspace->supervisor, &session->own_fingerprints);
    VEC_EACH (each, &binder->launches) {
        Launch *launch = *each;
        if (launch->kind == LAUNCH_AGENT)
            continue;
        strings_add_all(launch->server[0] ? &session->all_fingerprints : &session->own_fingerprints,
                        strings_list(&launch->fingerprints));
        if (launch->server[0])
            vec_push(&session->servers, launch_keep(launch));
        else
            *(launch->kind == LAUNCH_REVIEW ? &session->review : &session->commands) =
                launch_keep(launch);
    }
    strings_add_all(&session->all_fingerprints, strings_list(&session->own_fingerprints));
    if (session->is_hook)
        effects_note_hook(session);
}

void session_bind(Session *session) {
    /* A carried server stays as it is, until the broker that asked for it lets it go. */
    if (session->binder)
        take_launches(session);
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

static void session_announce(Session *session) {
    Workspace *workspace = session->workspace;
    AUTO_FREE SessionStart *start = steal(&session->start);
    const SessionSpec *spec = &start->spec;
    session_bind(session);
    const Hosting hosting = spec->hosting ? *spec->hosting : (Hosting){0};
    if (spec->hosting)
        session_host(session, &hosting);
    workspace_configure(workspace);
    send_bindings(session);
    const Launch *commands = session->commands;
    if (spec->verb == SESSION_VERB_HTTP)
        link_send(workspace_link(workspace), session_admitted, .id = start->asked_id,
                  .session = session->id, .run = session->run,
                  .secrets = strings_list(&session->own_fingerprints));
    else
        link_send(workspace_link(workspace), session_open, .session = session->id,
                  .verb = spec->verb, .run = session->run, .named = start->named,
                  .scope = session->scope, .batch = spec->batch,
                  .secrets = strings_list(&session->own_fingerprints), .hosted = session->hosted,
                  .ci = hosting.ci, .run_ms = hosting.limit_ms, .intent = session->intent,
                  .may_read = commands ? strings_list(&commands->read) : NULL,
                  .may_write = commands ? strings_list(&commands->write) : NULL,
                  .traceparent = spec->traceparent, .in = spec->in, .out = spec->out);
    if (spec->bound)
        spec->bound(session->context, session->binder);
}

void session_settle(Session *session) {
    const Binder *binder = session->binder;
    const SessionSpec *spec = &session->start->spec;
    const char *problem = session->workspace->ending ?: binder->problem;
    if (problem)
        session_end(session, problem);
    else if (spec->only)
        spec->bound(session->context, binder);
    else
        session_announce(session);
}

Session *session_open(Workspace *workspace, const SessionSpec *spec) {
    bool named = spec->run[0];
    bool from_shell = spec->verb != SESSION_VERB_STDIO && !spec->proxied && !spec->asked;
    Session *session = NEW(Session);
    session->workspace = workspace;
    session->id = ++workspace->supervisor->serial;
    session->run = xstrdup(named ? spec->run : uuid_new().text);
    session->scope = xstrdup(from_shell && !named ? SCOPE_COMMAND_LINE : session->run);
    session->rejoinable = named || from_shell;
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

    SessionStart *start = session->start = NEW(SessionStart);
    *start = (SessionStart){*spec, named, spec->asked ? spec->asked->id : 0};
    if (spec->asked || spec->only)
        start->spec.in = start->spec.out = -1;
    start->spec.only = spec->only ? xstrdup(spec->only) : NULL;
    if (spec->proxied)
        session_announce(session);
    else
        session->binder = binder_new(workspace, &(BinderQuery){strings_list(&session->environment),
                                                               session->server_umask,
                                                               start->spec.only, spec->agent});
    supervisor_changed(workspace->supervisor);
    return session;
}

Session *session_find(const Workspace *workspace, uint64_t id) {
    Session *session;
    TAILQ_FOREACH (session, &workspace->sessions, entry)
        if (session->id == id && !session->start)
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
    run_sandboxes_expire(session->workspace);
    workspace_changed(session->workspace);
    session_unbind(session);
    binder_free(session->binder);
    if (session->start) {
        close_fd(&session->start->spec.in);
        close_fd(&session->start->spec.out);
        free((char *)session->start->spec.only);
        free(session->start);
    }
    strings_clear(&session->own_fingerprints);
    strings_clear(&session->all_fingerprints);
    strings_clear(&session->environment);
    caller_clear(&session->caller);
    free(session->intent);
    strings_clear(&session->agent_rules);
    free(session->run);
    free(session->scope);
    free(session);
}

void session_detach(Session *session) {
    if (session->start)
        session_end(session, "");
    else
        link_send(workspace_link(session->workspace), session_close, .session = session->id);
}

void session_close(Session *session) {
    if (!session)
        return;
    if (!session->start)
        session_detach(session);
    session->ended = NULL;
    if (!session->is_hook || session->start)
        session_free(session);
}

void session_end(Session *session, const char *problem) {
    if (session->start && session->start->spec.verb == SESSION_VERB_HTTP)
        link_send(workspace_link(session->workspace), session_refused,
                  .id = session->start->asked_id, .problem = problem);
    if (listener_opened(session)) /* none can join its run again, and its key may be revoked */
        run_sandbox_end_of(session, "its run over HTTP has ended");
    if (session->ended)
        session->ended(session->context, problem);
    session_free(session);
}

void session_take_closed(Workspace *workspace, const Message_session_closed *closed) {
    Session *session = session_find(workspace, closed->session);
    if (session)
        session_end(session, workspace->ending ? workspace->ending : closed->problem);
}
