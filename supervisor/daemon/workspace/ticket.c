#include "supervisor/daemon/workspace/ticket.h"

#include "supervisor/daemon/connectors/review_connector.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/approval.h"
#include "supervisor/daemon/workspace/new_grant.h"
#include "supervisor/daemon/workspace/process.h"
#include "supervisor/daemon/workspace/widening.h"

#define MAX_TICKETS 1024
#define MAX_WAITING_INPUT_BYTES (64 * MIB)
#define REVIEW_GRACE_MS 1000
#define RECORD_WAIT_MS 10000

Ticket *ticket_find(const Workspace *workspace, uint64_t id) {
    Ticket *ticket;
    TAILQ_FOREACH (ticket, &workspace->tickets, entry)
        if (ticket->id == id)
            break;
    return ticket;
}

char *ticket_describe(const Ticket *ticket) {
    Buf text = {0};
    buf_puts(&text, ticket->command);
    if (ticket->job[0])
        buf_printf(&text, "\n--- That runs already, as %s. This is typed into it: ---",
                   ticket->job);
    else if (ticket->input.len)
        buf_puts(&text, "\n--- Its input: ---");
    for (Str rest = buf_str(&ticket->input); rest.len;) {
        const char *end = memchr(rest.data, '\n', rest.len);
        size_t length = end ? (size_t)(end - rest.data) : rest.len, taken = length + (end != NULL);
        buf_putc(&text, '\n');
        buf_put_visible(&text, (Str){rest.data, length});
        rest = (Str){rest.data + taken, rest.len - taken};
    }
    return buf_take(&text);
}

static bool awaits_reviewer(const Ticket *ticket) {
    return ticket->state == TICKET_JUDGING || ticket->state == TICKET_RECHECKING;
}

/* Whether the broker has asked for the start, which is then answered whatever happens. */
static bool is_redeemed(const Ticket *ticket) {
    return ticket->state == TICKET_RECHECKING || ticket->state == TICKET_RECORDING;
}

static void ticket_free(Ticket *ticket) {
    Workspace *workspace = ticket->session->workspace;
    if (timer_running(ticket->deadline) && awaits_reviewer(ticket) && ticket->review)
        link_send(child_link(workspace->reviewer.child), command_forget, .id = ticket->review);
    TAILQ_REMOVE(&workspace->tickets, ticket, entry);
    store_cancel(&ticket->record_wait);
    launch_record_end(ticket->record, &(Message_process_ended){.ran = false}, false);
    timer_free(ticket->deadline);
    free(ticket->call_id);
    free(ticket->command);
    free(ticket->cwd);
    buf_clear(&ticket->input);
    free(ticket->job);
    Strings *lists[] = {&ticket->folders,    &ticket->read,        &ticket->write,
                        &ticket->given_read, &ticket->given_write, &ticket->beyond,
                        &ticket->allowed,    &ticket->approved,    &ticket->folder_grants};
    for (size_t i = 0; i < COUNT(lists); i++)
        strings_clear(lists[i]);
    free(ticket->lost);
    free(ticket->reason);
    free(ticket->grant);
    strings_clear(&ticket->agent_rules);
    strings_clear(&ticket->targets);
    strings_clear(&ticket->evidence);
    free(ticket);
}

/* No deny was checked, so not even a person may allow it. */
static void deny_unjudged(Workspace *workspace, uint64_t id, const char *problem) {
    AUTO_FREE char *reason = xprintf("The command could not be checked: %s.", problem);
    link_send(workspace_link(workspace), command_verdict, .id = id, .effect = EFFECT_DENY,
              .decided_by = "supervisor", .reason = reason, .report = str("{\"steps\":[]}"));
}

static void ticket_fail(Ticket *ticket, const char *problem) {
    if (is_redeemed(ticket))
        process_refuse(ticket->session->workspace, ticket->id, problem);
    else if (ticket->state == TICKET_JUDGING)
        deny_unjudged(ticket->session->workspace, ticket->id, problem);
    ticket_free(ticket);
}

static void fail_unrecorded(Ticket *ticket, const char *problem) {
    AUTO_FREE char *words = xprintf("Postern cannot write its audit log (%s)", problem);
    link_send(workspace_link(ticket->session->workspace), process_ended, .id = ticket->id,
              .problem = words);
    ticket_free(ticket);
}

static void on_deadline(void *context) {
    Ticket *ticket = context;
    Child *reviewer = ticket->session->workspace->reviewer.child;
    if (ticket->state == TICKET_RECORDING)
        fail_unrecorded(ticket, "auditd does not answer");
    else if (ticket->review)
        child_kill(reviewer, "a review ran past timeouts.review");
    else
        ticket_fail(ticket, "the reviewer is restarting; try again in a moment");
}

bool ticket_send_to_reviewer(Ticket *ticket, uint64_t review, Purpose purpose,
                             const char *connector, const char *problem, Error *error) {
    const Session *session = ticket->session;
    const Workspace *workspace = session->workspace;
    ticket->grants_saved = workspace->supervisor->grants_saved;
    const Message *judge = MESSAGE_OF(
        command_judge, .id = review, .purpose = purpose, .run = session->run,
        .scope = session->scope, .call_id = ticket->call_id, .command = ticket->command,
        .cwd = ticket->cwd, .intent = session->intent, .shell = session->commands->argv.data[0],
        .path = list_value(strings_list(&session->commands->env), "PATH"),
        .writable = strings_list(&session->commands->write),
        .missing = workspace->supervisor->missing_protection,
        .secret_in_env = session->commands->fingerprints.count || session->commands->routes.count,
        .connector = connector, .model = session->review->model, .problem = problem,
        .secrets = strings_list(&session->all_fingerprints),
        .agent_rules = strings_list(&ticket->agent_rules), .input = buf_str(&ticket->input),
        .input_flags = ticket->input_flags, .job = ticket->job, .input_seen = ticket->input_seen,
        .folders = strings_list(&ticket->folders), .outside = ticket->outside,
        .read = strings_list(&ticket->read), .write = strings_list(&ticket->write),
        .approved = strings_list(&ticket->approved),
        .readable = strings_list(&session->commands->read),
        .grants_saved = workspace->supervisor->grants_saved + 1, CALLER_FIELDS(&session->caller));
    return link_try_send(child_link(workspace->reviewer.child), judge, error);
}

/* With no reviewer it waits for tickets_resume(), or for its deadline. May free the ticket. */
static void ticket_judge(Ticket *ticket) {
    const Session *session = ticket->session;
    Workspace *workspace = session->workspace;
    const Child *reviewer = workspace->reviewer.child;
    const char *problem = ticket->lost ? ticket->lost : session->review->problem;
    Purpose purpose = ticket->state == TICKET_RECHECKING ? PURPOSE_EXPLAIN : ticket->purpose;
    Digest connector = {0};
    Error error;
    ticket->review = 0;
    timer_start(ticket->deadline, workspace->config->timeouts.review + REVIEW_GRACE_MS);
    if (!child_link(reviewer) || reviewer->fault)
        return;
    bool wants_model = purpose == PURPOSE_REVIEW ||
                       (purpose == PURPOSE_RUN && workspace->config->mode == MODE_AUTO);
    if (wants_model && !problem && !review_connector_get(session, &connector, &error))
        problem = error.text;

    ticket->review = ++workspace->supervisor->serial;
    ticket->generation = workspace->generation;
    Error unsent;
    if (ticket_send_to_reviewer(ticket, ticket->review, purpose, problem ? "" : connector.hex,
                                problem, &unsent))
        return;
    ticket->review = 0;
    if (unsent.code == ERROR_TOO_LARGE)
        ticket_fail(ticket, "with its settings, it is too large to pass to the reviewer");
}

bool ticket_submit(Workspace *workspace, const Message_command_submit *submit) {
    if (workspace_is_global(workspace) || submit->purpose > PURPOSE_REVIEW ||
        ticket_find(workspace, submit->id) || process_find(workspace, submit->id))
        return false;
    size_t count = 0, input_bytes = submit->input.len;
    Ticket *ticket;
    TAILQ_FOREACH (ticket, &workspace->tickets, entry) {
        count++;
        input_bytes += ticket->input.len;
    }
    Session *session = session_find(workspace, submit->session);
    const char *problem = !session ? "its session has ended"
                          : count >= MAX_TICKETS
                              ? SPELL(MAX_TICKETS) " commands are waiting, which is the limit"
                          : input_bytes > MAX_WAITING_INPUT_BYTES ? "too much input is waiting"
                                                                  : session->commands->problem;
    if (problem) {
        deny_unjudged(workspace, submit->id, problem);
        return true;
    }
    ticket = NEW(Ticket);
    ticket->session = session;
    ticket->id = submit->id;
    ticket->purpose = (Purpose)submit->purpose;
    ticket->deadline = timer_new(on_deadline, ticket);
    ticket->call_id = xstrdup(submit->call_id);
    ticket->command = xstrdup(submit->command);
    ticket->cwd = xstrdup(submit->cwd);
    buf_put(&ticket->input, submit->input);
    ticket->input_flags = submit->input_flags;
    ticket->input_seen = submit->input_seen;
    ticket->job = xstrdup(submit->job);
    strings_add_all(&ticket->folders, submit->folders);
    ticket->outside = submit->outside;
    strings_add_all(&ticket->read, submit->read);
    strings_add_all(&ticket->write, submit->write);
    if (ticket->purpose == PURPOSE_RUN && !ticket->job[0] && !ticket->outside)
        approvals_spend_on_repeat(session, ticket->command, &ticket->approved);
    VEC_EACH (folder, &ticket->approved)
        strings_add_once(&ticket->write, *folder);
    strings_add_all(&ticket->agent_rules, strings_list(&session->agent_rules));
    strings_add_all(&ticket->agent_rules, submit->agent_rules);
    TAILQ_INSERT_TAIL(&workspace->tickets, ticket, entry);
    ticket_judge(ticket);
    return true;
}

static void ticket_run(Ticket *ticket);

static void on_recorded(void *context, const char *problem) {
    Ticket *ticket = context;
    ticket->record_wait = NULL;
    ticket->recorded = !problem;
    if (ticket->state == TICKET_RECORDING && problem)
        fail_unrecorded(ticket, problem);
    else if (ticket->state == TICKET_RECORDING)
        ticket_run(ticket);
}

static void record_ahead(Ticket *ticket) {
    Store *store = ticket->session->workspace->supervisor->store;
    if (store_full(store) || ticket->job[0])
        return;
    ticket->record = process_record_command(ticket);
    ticket->record_wait = store_await(store, on_recorded, ticket);
}

static void await_record(Ticket *ticket) {
    Store *store = ticket->session->workspace->supervisor->store;
    if (store_full(store)) {
        fail_unrecorded(ticket, AUDIT_BACKLOG);
        return;
    }
    ticket->state = TICKET_RECORDING;
    if (!ticket->record)
        ticket->record = process_record_command(ticket);
    if (!ticket->record_wait)
        ticket->record_wait = store_sync(store, on_recorded, ticket);
    timer_start(ticket->deadline, RECORD_WAIT_MS);
}

static void ticket_run(Ticket *ticket) {
    if (ticket->generation != ticket->session->workspace->generation) {
        ticket->state = TICKET_RECHECKING;
        ticket_judge(ticket);
    } else if (ticket->job[0]) {
        if (ticket->asked)
            process_note_approved_input(ticket);
        link_send(workspace_link(ticket->session->workspace), process_ended, .id = ticket->id,
                  .ran = true);
        ticket_free(ticket);
    } else if (!ticket->recorded) {
        await_record(ticket);
    } else {
        process_start_command(ticket);
        ticket_free(ticket);
    }
}

Digest ticket_subject(const Ticket *ticket, const Message_command_verdict *verdict) {
    const Digest targets = digest_of_list(verdict->targets);
    return DIGEST_OF(str(ticket->command), str(verdict->cwd), buf_str(&ticket->input),
                     str(ticket->job), (Str){(char *)&ticket->input_flags, sizeof(uint64_t)},
                     str(verdict->deletion ? "deletes" : ""), str(targets.hex));
}

static void ticket_keep(Ticket *ticket, const Message_command_verdict *verdict) {
    ticket->state = verdict->effect == EFFECT_ALLOW && !ticket->outside && !ticket->beyond.count
                        ? TICKET_VALID
                        : TICKET_ASK;
    ticket->asked = ticket->state == TICKET_ASK;
    /* What may wait for long is held against the rules and the files again before it starts. */
    if (ticket->state == TICKET_ASK || ticket->session->is_hook)
        ticket->generation = 0;
    ticket->subject = ticket_subject(ticket, verdict);
    free(ticket->cwd);
    ticket->cwd = xstrdup(verdict->cwd);
    ticket->reason = xstrdup(verdict->reason);
    ticket->grant = xstrdup(verdict->grant);
    ticket->deletion = verdict->deletion;
    ticket->contained = streq(verdict->decided_by, "contained");
    strings_add_all(&ticket->targets, verdict->targets);
    strings_add_all(&ticket->evidence, verdict->evidence);
}

bool ticket_take_verdict(Workspace *workspace, const Message_command_verdict *verdict) {
    Ticket *ticket;
    TAILQ_FOREACH (ticket, &workspace->tickets, entry)
        if (ticket->review && ticket->review == verdict->id && awaits_reviewer(ticket))
            break;
    if (!ticket) {
        new_grant_take_verdict(workspace, verdict);
        return true;
    }
    bool denied = verdict->effect == EFFECT_DENY;
    if (verdict->effect > EFFECT_ALLOW ||
        (!denied && !path_within(verdict->cwd, workspace->ctx.workspace)))
        return false;
    timer_stop(ticket->deadline);
    ticket->read_only |= verdict->read_only;
    if (ticket->state == TICKET_RECHECKING) {
        if (denied ||
            ((ticket->contained || ticket->granted_late) && verdict->effect != EFFECT_ALLOW))
            ticket_fail(ticket, verdict->reason);
        else if (!streq(ticket_subject(ticket, verdict).hex, ticket->subject.hex))
            ticket_fail(ticket,
                        "its paths lead elsewhere than when it was checked; submit it again");
        else if (!widening_take(ticket, verdict, false))
            ticket_fail(ticket, "it needs a folder that nobody was asked about; submit it again");
        else
            ticket_run(ticket);
        return true;
    }
    Message passed = {.type = MESSAGE_command_verdict, .command_verdict = *verdict};
    passed.command_verdict.id = ticket->id;
    bool kept = !denied && ticket->purpose == PURPOSE_RUN;
    if (kept && !widening_take(ticket, verdict, true))
        return false;
    if (kept)
        ticket_keep(ticket, verdict);
    if (ticket->state == TICKET_VALID)
        record_ahead(ticket);
    Error error;
    bool sent = link_try_send(workspace_link(workspace), &passed, &error);
    if (!sent)
        deny_unjudged(workspace, ticket->id,
                      error.code == ERROR_TOO_LARGE ? "its verdict is too large"
                                                    : "its broker has ended");
    if (!sent || !kept)
        ticket_free(ticket);
    else if (ticket->state == TICKET_VALID)
        run_sandbox_expect(ticket->session);
    else
        new_grant_check_ticket(ticket);
    return true;
}

void ticket_approve(Ticket *ticket, List evidence) {
    if (ticket->state == TICKET_ASK)
        ticket->state = TICKET_VALID;
    LIST_EACH (item, evidence)
        strings_add_once(&ticket->evidence, item);
}

bool ticket_redeem(Workspace *workspace, const Message_command_start *start) {
    Ticket *ticket = ticket_find(workspace, start->id);
    if (process_find(workspace, start->id) ||
        (ticket && (awaits_reviewer(ticket) || is_redeemed(ticket))))
        return false;
    bool elicited = start->elicited && workspace->config->elicit == ELICIT_ALL && ticket &&
                    !ticket->session->hosted;
    if (ticket && (ticket->state == TICKET_VALID || elicited)) {
        ticket->start = *start;
        ticket->umask = (session_find(workspace, start->session) ?: ticket->session)->umask;
        ticket_run(ticket);
        return true;
    }
    process_refuse(workspace, start->id,
                   ticket ? "no person approved this command" : "this command has no ticket");
    if (ticket)
        ticket_free(ticket);
    return true;
}

void ticket_give_up(Workspace *workspace, uint64_t id) {
    Ticket *ticket = ticket_find(workspace, id);
    if (ticket && is_redeemed(ticket))
        ticket_fail(ticket, "it was stopped before it started");
    else if (ticket)
        ticket_free(ticket);
}

void tickets_lose_reviewer(Workspace *workspace, const char *fate) {
    TAILQ_EACH_SAFE (ticket, &workspace->tickets, entry) {
        if (!awaits_reviewer(ticket) || !ticket->review)
            continue;
        if (ticket->lost) {
            ticket_fail(ticket, fate);
        } else {
            ticket->lost = xstrdup(fate);
            ticket_judge(ticket);
        }
    }
}

void tickets_resume(Workspace *workspace) {
    TAILQ_EACH_SAFE (ticket, &workspace->tickets, entry)
        if (awaits_reviewer(ticket) && !ticket->review)
            ticket_judge(ticket);
}

void tickets_forget_session(Session *session) {
    TAILQ_EACH_SAFE (ticket, &session->workspace->tickets, entry)
        if (ticket->session == session)
            ticket_fail(ticket, "its session has ended");
}
