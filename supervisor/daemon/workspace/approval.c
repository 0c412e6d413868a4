#include "supervisor/daemon/workspace/approval.h"

#include "protocol/redact/redact.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/workspace/ticket.h"

#define HOUR_MS ((uint64_t)60 * 60 * 1000)
#define APPROVAL_LIFE_MS (HOUR_MS / 4)
#define RUN_GRANT_LIFE_MS (HOUR_MS * 24 * 30)
#define SAVE_WAIT_MS 10000
#define MAX_PER_WORKSPACE 128
#define MAX_WAITERS 256

typedef struct Waiter {
    Session *session;
    uint64_t id;
    uint64_t ticket, review; /* a broker may use a ticket's id again, but not its review's */
} Waiter;

struct Approval {
    TAILQ_ENTRY(Approval) entry;
    Supervisor *supervisor;
    char id[7];
    Digest subject;      /* all that it is bound to */
    ApprovalState state; /* pending, denied or approved */
    uint64_t created;
    Timer *expiry;
    VEC(Waiter) waiters;

    char *user, *caller, *workspace, *scope, *run, *call_id;
    char *server, *tool, *arguments, *cwd, *reason, *grant;
    bool deletion;
    Strings paths, evidence, fingerprints;

    Choice choice;
    char *approver;
    const char *via;
    char grant_id[9];
    StoreWait *saving;
    Client *decider;
};

static bool is_watched(const Supervisor *supervisor) {
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->watching && is_approver(supervisor, &client->identity))
            return true;
    return false;
}

static bool is_shown_to(const Approval *approval, const Client *client) {
    return is_approver(client->supervisor, &client->identity) ||
           streq(approval->user, client->user);
}

static Approval *approval_find(const Supervisor *supervisor, const char *id) {
    Approval *approval;
    TAILQ_FOREACH (approval, &supervisor->approvals, entry)
        if (streq(approval->id, id))
            break;
    return approval;
}

static void approval_show(const Approval *approval, Client *client) {
    link_send(client->link, approval_item, .id = approval->id, .created = approval->created,
              .workspace = approval->workspace,
              .user = approval->caller ? approval->caller : approval->user,
              .scope = approval->scope, .server = approval->server, .tool = approval->tool,
              .arguments = approval->arguments, .cwd = approval->cwd,
              .paths = strings_list(&approval->paths), .reason = approval->reason,
              .deletion = approval->deletion, .grant = approval->grant);
}

static void tell_watchers(const Approval *approval, bool open) {
    Client *client;
    TAILQ_FOREACH (client, &approval->supervisor->clients, entry) {
        if (!client->watching || !is_shown_to(approval, client))
            continue;
        if (open)
            approval_show(approval, client);
        else
            link_send(client->link, approval_gone, .id = approval->id);
    }
}

static void tell_waiter(const Approval *approval, Waiter waiter, ApprovalState state) {
    Workspace *workspace = waiter.session->workspace;
    Ticket *ticket = waiter.ticket ? ticket_find(workspace, waiter.ticket) : NULL;
    if (state == APPROVAL_APPROVED && ticket && ticket->review == waiter.review &&
        ticket->state == TICKET_ASK)
        ticket_approve(ticket, strings_list(&approval->evidence));
    link_send(workspace_link(workspace), approval_update, .id = waiter.id, .state = state,
              .approval = approval->id, .approver = approval->approver, .via = approval->via,
              .grant_id = approval->grant_id);
}

/* After any update but APPROVAL_WAITING, a call waits no longer. */
static void tell_waiters(Approval *approval, ApprovalState state) {
    VEC_EACH (waiter, &approval->waiters)
        tell_waiter(approval, *waiter, state);
    if (state != APPROVAL_WAITING)
        vec_clear(&approval->waiters);
}

static void approval_free(Approval *approval) {
    if (approval->state == APPROVAL_PENDING)
        tell_watchers(approval, false);
    tell_waiters(approval, APPROVAL_PENDING);
    TAILQ_REMOVE(&approval->supervisor->approvals, approval, entry);
    supervisor_changed(approval->supervisor);
    timer_free(approval->expiry);
    char *texts[] = {approval->user,      approval->caller,  approval->workspace, approval->scope,
                     approval->run,       approval->call_id, approval->server,    approval->tool,
                     approval->arguments, approval->cwd,     approval->reason,    approval->grant,
                     approval->approver};
    for (size_t i = 0; i < COUNT(texts); i++)
        free(texts[i]);
    strings_clear(&approval->paths);
    strings_clear(&approval->evidence);
    strings_clear(&approval->fingerprints);
    free(approval);
}

/* Puts it before people, under a new id. */
static void approval_open(Approval *approval) {
    char id[sizeof(approval->id)];
    do
        random_hex(id, sizeof(id));
    while (approval_find(approval->supervisor, id));
    memcpy(approval->id, id, sizeof(id));
    approval->state = APPROVAL_PENDING;
    approval->created = clock_wall_ms();
    approval->via = NULL;
    free(steal(&approval->approver));
    timer_start(approval->expiry, APPROVAL_LIFE_MS);
    tell_watchers(approval, true);
}

/* The call's own record has its arguments, under the same `call_id`. */
static void approval_record(const Approval *approval) {
    SCOPED(Buf) fields = audit_fields(approval->choice == CHOICE_DENY ? "deny" : "approve");
    json_add_text(&fields, "approval", approval->id[0] ? approval->id : NULL);
    json_add_text(&fields, "choice", choice_name(approval->choice));
    json_add_text(&fields, "approver", approval->approver);
    json_add_text(&fields, "via", approval->via);
    json_add_text(&fields, "server", approval->server[0] ? approval->server : NULL);
    json_add_text(&fields, "tool_name", approval->tool);
    if (approval->grant_id[0]) {
        AUTO(Redactor) *redactor = redactor_new(NULL);
        SCOPED(Buf) rule = {0};
        redactor_add_fingerprints(redactor, strings_list(&approval->fingerprints));
        redact_text(redactor, &rule, str(approval->grant));
        json_add_text(&fields, "grant_id", approval->grant_id);
        json_add_string(&fields, "rule", buf_str(&rule));
    }
    audit_record(approval->supervisor,
                 (Message_record){.event = "approval",
                                  .caller = approval->caller,
                                  .user = approval->user,
                                  .workspace = approval->workspace,
                                  .run = approval->run,
                                  .call_id = approval->call_id},
                 &fields);
}

/* It is the broker's word, and `via` says so. The call's own record repeats it. */
void approval_note_elicited(Workspace *workspace, const Message_approval_elicited *answer) {
    const Session *session = session_find(workspace, answer->session);
    if (!session || store_full(workspace->supervisor->store))
        return;
    approval_record(
        &(Approval){.supervisor = workspace->supervisor,
                    .user = (char *)workspace->ctx.user,
                    .caller = session->caller.user,
                    .workspace = (char *)workspace->ctx.workspace,
                    .run = session->run,
                    .call_id = (char *)answer->call_id,
                    .server = (char *)answer->server,
                    .tool = (char *)answer->tool,
                    .choice = answer->approved ? CHOICE_ONCE : CHOICE_DENY,
                    .approver = session->caller.user ? session->caller.user : workspace->ctx.user,
                    .via = "elicitation"});
}

static void approval_conclude(Approval *approval) {
    approval_record(approval);
    tell_watchers(approval, false);
    client_done(steal(&approval->decider), true, approval->grant_id);
    approval->state = approval->choice == CHOICE_DENY ? APPROVAL_DENIED : APPROVAL_APPROVED;
    if (approval->waiters.count == 0) {
        timer_start(approval->expiry, APPROVAL_LIFE_MS);
    } else if (approval->waiters.count > 1 && approval->choice == CHOICE_ONCE) {
        /* Once is once: the same call, waiting twice, is asked about twice. */
        tell_waiter(approval, approval->waiters.data[0], APPROVAL_APPROVED);
        vec_remove(&approval->waiters, 0);
        approval_open(approval);
        tell_waiters(approval, APPROVAL_WAITING);
    } else {
        tell_waiters(approval, approval->state);
        approval_free(approval);
    }
}

/* An empty `grant` removes it. */
static bool grant_write(const Approval *approval, Str grant) {
    uint64_t run_life = streq(approval->scope, SCOPE_COMMAND_LINE) ? HOUR_MS : RUN_GRANT_LIFE_MS;
    return store_write(
        approval->supervisor->store,
        (Message_state_write){.space = SPACE_GRANT,
                              .user = approval->user,
                              .workspace = approval->workspace,
                              .key = approval->grant_id,
                              .value = grant,
                              .keep_ms = approval->choice == CHOICE_RUN ? run_life : 0,
                              .remove = grant.len == 0});
}

static void on_grant_saved(void *context, const char *problem) {
    Approval *approval = context;
    approval->saving = NULL;
    if (!problem) {
        approval_conclude(approval);
        return;
    }
    /* The write is still queued, and must not take effect after the person was told otherwise. */
    AUTO_FREE char *text = xprintf("the grant was not saved, so nothing is approved: %s", problem);
    grant_write(approval, (Str){0});
    approval->grant_id[0] = '\0';
    timer_start(approval->expiry, APPROVAL_LIFE_MS);
    client_done(steal(&approval->decider), false, text);
}

static void grant_save(Approval *approval) {
    SCOPED(Buf) grant = {0};
    random_hex(approval->grant_id, sizeof(approval->grant_id));
    buf_putc(&grant, '{');
    json_add_number(&grant, "version", 1);
    json_add_text(&grant, "id", approval->grant_id);
    json_add_text(&grant, "scope", choice_name(approval->choice));
    json_add_text(&grant, "run", approval->choice == CHOICE_RUN ? approval->scope : NULL);
    json_add_text(&grant, "rule", approval->grant);
    json_add_text(&grant, "approver", approval->approver);
    json_add_text(&grant, "created", timestamp_format(clock_wall_ms()).text);
    buf_putc(&grant, '}');
    if (!grant_write(approval, buf_str(&grant))) {
        on_grant_saved(approval, "it is too large");
        return;
    }
    approval->saving = store_sync(approval->supervisor->store, on_grant_saved, approval);
    timer_start(approval->expiry, SAVE_WAIT_MS);
}

static void on_expiry(void *context) {
    Approval *approval = context;
    if (approval->saving) {
        store_cancel(&approval->saving);
        on_grant_saved(approval, "auditd does not answer");
    } else if (approval->waiters.count > 0) {
        timer_start(approval->expiry, APPROVAL_LIFE_MS);
    } else {
        approval_free(approval);
    }
}

void approval_decide(Client *client, const char *id, Choice choice) {
    Approval *approval = approval_find(client->supervisor, id);
    bool saves = choice == CHOICE_RUN || choice == CHOICE_WORKSPACE;
    if (!approval || approval->state != APPROVAL_PENDING || approval->saving ||
        !is_shown_to(approval, client)) {
        client_done(client, false, "that request was already decided, or has expired");
    } else if (choice != CHOICE_DENY && !is_approver(client->supervisor, &client->identity)) {
        client_done(client, false, ONLY_APPROVERS);
    } else if (store_full(client->supervisor->store)) {
        client_done(client, false, AUDIT_BACKLOG);
    } else if (saves && approval->deletion) {
        client_done(client, false, "a deletion can only be approved once");
    } else if (saves && !approval->grant[0]) {
        client_done(client, false,
                    "no saved rule may cover this call; it can only be approved once");
    } else {
        free(approval->approver);
        approval->approver = xstrdup(client->user);
        approval->via = client->only_approves ? "console" : client->watching ? "watch" : "cli";
        approval->choice = choice;
        approval->decider = client;
        if (saves)
            grant_save(approval);
        else
            approval_conclude(approval);
    }
}

/* A flood pushes out only its own workspace's oldest request, or for a service user their own. */
static void make_room(const Workspace *workspace) {
    Approval *approval, *oldest = NULL;
    size_t count = 0;
    TAILQ_FOREACH (approval, &workspace->supervisor->approvals, entry)
        if (streq(approval->user, workspace->ctx.user) &&
            (workspace->service_user || streq(approval->workspace, workspace->ctx.workspace)) &&
            !approval->saving && !count++)
            oldest = approval;
    if (count >= MAX_PER_WORKSPACE)
        approval_free(oldest);
}

static Approval *approval_new(const Session *session, const Message_approval_ask *ask,
                              const Ticket *ticket) {
    const Workspace *workspace = session->workspace;
    make_room(workspace);
    Approval *approval = NEW(Approval);
    approval->supervisor = workspace->supervisor;
    approval->expiry = timer_new(on_expiry, approval);
    approval->user = xstrdup(workspace->ctx.user);
    approval->caller = session->caller.user ? xstrdup(session->caller.user) : NULL;
    approval->workspace = xstrdup(workspace->ctx.workspace);
    approval->scope = xstrdup(session->scope);
    approval->server = xstrdup(ticket ? "" : ask->server);
    approval->tool = xstrdup(ticket ? "run_command" : ask->tool);
    approval->arguments = ticket ? ticket_describe(ticket) : xstrdup(ask->arguments);
    approval->cwd = xstrdup(ticket ? ticket->cwd : "");
    approval->reason = xstrdup(ticket ? ticket->reason : ask->reason);
    approval->deletion = ticket ? ticket->deletion : ask->deletion;
    approval->grant = xstrdup(approval->deletion ? "" : ticket ? ticket->grant : ask->grant);
    strings_add_all(&approval->paths, ticket ? strings_list(&ticket->targets) : ask->paths);
    strings_add_all(&approval->evidence, ticket ? strings_list(&ticket->evidence) : NULL);
    strings_add_all(&approval->fingerprints, strings_list(&session->all_fingerprints));
    TAILQ_INSERT_TAIL(&approval->supervisor->approvals, approval, entry);
    supervisor_changed(approval->supervisor);
    approval_open(approval);
    return approval;
}

/* The two kinds are kept apart, so no fingerprint that a broker makes up can stand for a command.
 */
static Digest subject_of(const Session *session, const Message_approval_ask *ask,
                         const Ticket *ticket) {
    const WorkspaceContext *ctx = &session->workspace->ctx;
    return DIGEST_OF(str(ctx->user), str(ctx->workspace), str(session->scope),
                     str(ticket ? "command" : "tool"),
                     str(ticket ? ticket->subject.hex : ask->fingerprint));
}

bool approval_ask(Workspace *workspace, const Message_approval_ask *ask) {
    Session *session = session_find(workspace, ask->session);
    const Ticket *ticket = ask->ticket ? ticket_find(workspace, ask->ticket) : NULL;
    if (workspace_is_global(workspace) ||
        (ticket && (ticket->state != TICKET_ASK || ticket->session != session)))
        return false;
    bool probe = ask->probe || (ask->if_watched && !is_watched(workspace->supervisor));
    if (session && session->unattended) {
        link_send(workspace_link(workspace), approval_update, .id = ask->id,
                  .state = ask->probe || ask->if_watched ? APPROVAL_NONE : APPROVAL_PENDING);
        return true;
    }
    Approval *approval = NULL;
    if (session && (ticket || !ask->ticket)) {
        Digest subject = subject_of(session, ask, ticket);
        TAILQ_FOREACH (approval, &workspace->supervisor->approvals, entry)
            if (streq(approval->subject.hex, subject.hex))
                break;
        if (!approval && !probe)
            (approval = approval_new(session, ask, ticket))->subject = subject;
    }
    if (!approval || (probe && approval->state == APPROVAL_PENDING)) {
        link_send(workspace_link(workspace), approval_update, .id = ask->id,
                  .state = probe ? APPROVAL_NONE : APPROVAL_DENIED);
        return true;
    }
    Waiter waiter = {session, ask->id, ask->ticket, ticket ? ticket->review : 0};
    if (approval->state != APPROVAL_PENDING) {
        tell_waiter(approval, waiter, approval->state);
        approval_free(approval);
        return true;
    }
    free(approval->run);
    free(approval->call_id);
    approval->run = xstrdup(session->run);
    approval->call_id = xstrdup(ticket ? ticket->call_id : ask->call_id);
    bool waits = is_watched(workspace->supervisor) && approval->waiters.count < MAX_WAITERS;
    if (waits)
        vec_push(&approval->waiters, waiter);
    tell_waiter(approval, waiter, waits ? APPROVAL_WAITING : APPROVAL_PENDING);
    return true;
}

/* Removes a session's waiters or, with no session, the workspace's one with this id. */
static void remove_waiters(const Workspace *workspace, const Session *session, uint64_t id) {
    Approval *approval;
    TAILQ_FOREACH (approval, &workspace->supervisor->approvals, entry) {
        for (size_t i = approval->waiters.count; i-- > 0;) {
            const Waiter *waiter = &approval->waiters.data[i];
            if (session ? waiter->session == session
                        : waiter->session->workspace == workspace && waiter->id == id)
                vec_remove(&approval->waiters, i);
        }
    }
}

void approval_leave(Workspace *workspace, uint64_t id) {
    remove_waiters(workspace, NULL, id);
}

void approvals_forget_session(const Session *session) {
    remove_waiters(session->workspace, session, 0);
}

void approvals_list(Client *client) {
    const Approval *approval;
    TAILQ_FOREACH (approval, &client->supervisor->approvals, entry)
        if (approval->state == APPROVAL_PENDING && is_shown_to(approval, client))
            approval_show(approval, client);
}

void approvals_revoke(Supervisor *supervisor, const char *user, const char *grant_id) {
    TAILQ_EACH_SAFE (approval, &supervisor->approvals, entry)
        if (approval->state == APPROVAL_APPROVED && grant_id[0] && streq(approval->user, user) &&
            streq(approval->grant_id, grant_id))
            approval_free(approval);
}

void approvals_forget_client(const Client *client) {
    bool unwatched = client->watching && !is_watched(client->supervisor);
    Approval *approval;
    TAILQ_FOREACH (approval, &client->supervisor->approvals, entry) {
        if (approval->decider == client)
            approval->decider = NULL;
        if (unwatched)
            tell_waiters(approval, APPROVAL_PENDING);
    }
}
