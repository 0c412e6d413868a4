/* The requests that a broker makes for a call: a tool's, or a command's with its ticket. */
#include "supervisor/daemon/workspace/approval.h"
#include "supervisor/daemon/workspace/widening.h"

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

static void tell_broker(const Waiter *waiter, const Approval *approval, ApprovalState state) {
    Workspace *workspace = ((Session *)waiter->owner)->workspace;
    Ticket *ticket = waiter->ticket ? ticket_find(workspace, waiter->ticket) : NULL;
    if (state == APPROVAL_APPROVED && ticket && ticket->review == waiter->review &&
        ticket->state == TICKET_ASK)
        ticket_approve(ticket, strings_list(&approval->evidence));
    link_send(workspace_link(workspace), approval_update, .id = waiter->id, .state = state,
              .approval = approval->id, .approver = approval->approver, .via = approval->via,
              .grant_id = approval->grant_id);
}

static Approval *approval_for(const Session *session, const Message_approval_ask *ask,
                              const Ticket *ticket, Digest subject) {
    ApprovalRequest request = {.subject = subject,
                               .caller = session->caller.user,
                               .fingerprints = strings_list(&session->all_fingerprints),
                               .item = {.scope = session->scope,
                                        .server = ask->server,
                                        .tool = ask->tool,
                                        .arguments = ask->arguments,
                                        .paths = ask->paths,
                                        .reason = ask->reason,
                                        .deletion = ask->deletion,
                                        .grant = ask->grant}};
    if (!ticket)
        return approval_new(session->workspace, &request);
    AUTO_FREE char *command = ticket_describe(ticket);
    request.evidence = strings_list(&ticket->evidence);
    request.item = (Message_approval_item){.scope = session->scope,
                                           .tool = "run_command",
                                           .arguments = command,
                                           .cwd = ticket->cwd,
                                           .paths = strings_list(&ticket->targets),
                                           .reason = ticket->reason,
                                           .deletion = ticket->deletion,
                                           .grant = ticket->grant};
    SCOPED(Strings) question = {0};
    SCOPED(Strings) targets = {0};
    widening_describe(ticket, &request.item, &question, &targets);
    return approval_new(session->workspace, &request);
}

/* The two kinds are kept apart, so no fingerprint that a broker makes up can stand for a command.
 */
static Digest subject_of(const Session *session, const Message_approval_ask *ask,
                         const Ticket *ticket) {
    const WorkspaceContext *ctx = &session->workspace->ctx;
    return DIGEST_OF(str(ctx->user), str(ctx->workspace), str(session->scope),
                     str(!ticket           ? "tool"
                         : ticket->outside ? "outside"
                                           : "command"),
                     str(digest_of_list(ticket ? strings_list(&ticket->beyond) : NULL).hex),
                     str(ticket ? ticket->subject.hex : ask->fingerprint));
}

static bool is_watched(const Session *session) {
    const WorkspaceContext *ctx = &session->workspace->ctx;
    return approvals_are_watched(session->workspace->supervisor,
                                 &(ApprovalOwner){ctx->user, ctx->workspace, session->scope});
}

bool approval_ask(Workspace *workspace, const Message_approval_ask *ask) {
    Session *session = session_find(workspace, ask->session);
    const Ticket *ticket = ask->ticket ? ticket_find(workspace, ask->ticket) : NULL;
    if (ticket && ticket->granted_late) /* that verdict and this request have crossed */
        return true;
    if (workspace_is_global(workspace) ||
        (ticket && (ticket->state != TICKET_ASK || ticket->session != session)))
        return false;
    bool probe = ask->probe || (ask->if_watched && !(session && is_watched(session)));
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
            approval = approval_for(session, ask, ticket, subject);
    }
    if (!approval || (probe && approval->state == APPROVAL_PENDING)) {
        link_send(workspace_link(workspace), approval_update, .id = ask->id,
                  .state = probe ? APPROVAL_NONE : APPROVAL_DENIED);
        return true;
    }
    approval_await(
        approval, (Waiter){tell_broker, session, ask->id, ask->ticket, ticket ? ticket->review : 0},
        session->run, ticket ? ticket->call_id : ask->call_id,
        !approval->kind || workspace->config->mode != MODE_FULL);
    return true;
}

void approval_leave(Workspace *workspace, const Message_approval_leave *leave) {
    const Session *session;
    TAILQ_FOREACH (session, &workspace->sessions, entry) {
        if (leave->id && leave->allowed)
            approvals_drop_needless(workspace->supervisor, session, leave->id, NULL);
        else if (leave->id)
            approvals_withdraw(workspace->supervisor, session, leave->id);
    }
}

void approvals_forget_session(const Session *session) {
    approvals_withdraw(session->workspace->supervisor, session, 0);
}
