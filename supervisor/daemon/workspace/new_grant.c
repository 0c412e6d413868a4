#include "supervisor/daemon/workspace/new_grant.h"

#include "supervisor/daemon/workspace/boundary.h"
#include "supervisor/daemon/workspace/process.h"
#include "supervisor/daemon/workspace/widening.h"

/* What no rule could be offered for, such as a command that the review sent to a person, no rule
 * covers either. */
void new_grant_check_ticket(Ticket *ticket) {
    Supervisor *supervisor = ticket->session->workspace->supervisor;
    if (ticket->state != TICKET_ASK || !ticket->grant[0] ||
        ticket->grants_saved == supervisor->grants_saved)
        return;
    ticket->second_look = ++supervisor->serial;
    ticket_send_to_reviewer(ticket, ticket->second_look, PURPOSE_EXPLAIN, "", NULL, IGNORE_ERROR);
}

void new_grant_take_verdict(Workspace *workspace, const Message_command_verdict *verdict) {
    Ticket *ticket;
    TAILQ_FOREACH (ticket, &workspace->tickets, entry)
        if (ticket->state == TICKET_ASK && ticket->second_look &&
            ticket->second_look == verdict->id)
            break;
    if (!ticket || verdict->effect != EFFECT_ALLOW || ticket->outside ||
        list_count(verdict->beyond) ||
        !streq(ticket_subject(ticket, verdict).hex, ticket->subject.hex))
        return;
    Message passed = {.type = MESSAGE_command_verdict, .command_verdict = *verdict};
    passed.command_verdict.id = ticket->id;
    if (!link_try_send(workspace_link(workspace), &passed, IGNORE_ERROR))
        return;
    widening_take(ticket, verdict, true);
    ticket->state = TICKET_VALID;
    ticket->asked = false;
    ticket->granted_late = true;
    ticket->read_only |= verdict->read_only;
}

void new_grant_apply(const Supervisor *supervisor, const char *user, const char *path) {
    const Workspace *workspace;
    Ticket *ticket;
    const Process *process;
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry) {
        if (!workspace->configured || !streq(workspace->ctx.user, user) ||
            !streq(workspace->ctx.workspace, path))
            continue;
        link_send(workspace_link(workspace), grant_saved);
        TAILQ_FOREACH (ticket, &workspace->tickets, entry)
            new_grant_check_ticket(ticket);
        TAILQ_FOREACH (process, &workspace->processes, entry)
            boundary_reread_answers(process->boundary);
    }
}
