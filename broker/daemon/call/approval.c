/* Getting a person's decision: one already made, then the agent's own prompt, then the queue. */
#include "broker/daemon/call/call.h"

#include <assert.h>

#define SHOWN_BYTES (256 * KIB)
#define MIN_STRING_SHOWN KIB

/* The paths count too, so that a link that is moved during the wait needs a new approval. */
static Digest fingerprint_of(Call *call) {
    if (call->command)
        return command_fingerprint(call);
    SCOPED(Buf) targets = {0};
    json_add_list(&targets, "targets", strings_list(&call->pass.authz.decision.targets));
    return DIGEST_OF(str(call_hash(call)), str(call->tool->hash.hex),
                     str(call->run_server ? call->run_server->identity : ""), buf_str(&targets));
}

static void replace(char **text, const char *next) {
    free(*text);
    *text = next && next[0] ? xstrdup(next) : NULL;
}

static void on_update(void *context, Message *message) {
    Call *call = context;
    CallApproval *approval = &call->approval;
    if (message->type != MESSAGE_approval_update)
        return;
    const Message_approval_update *update = &message->approval_update;
    approval->has_update = true;
    approval->state =
        update->state <= APPROVAL_APPROVED ? (ApprovalState)update->state : APPROVAL_DENIED;
    replace(&approval->id, update->approval);
    replace(&approval->approver, update->approver);
    replace(&approval->via, update->via);
    replace(&approval->grant_id, update->grant_id);
    call_advance(call);
}

/* Nothing is redacted, since the agent chooses what looks secret. Only the ends of long strings are
 * ever left out, so that padding cannot push an argument out of sight. */
bool approval_show(const Call *call, Buf *arguments, Buf *reason) {
    if (call->arguments)
        redact_json(NULL, arguments, call->arguments, (RedactLimits){.to_read = true});
    else
        buf_puts(arguments, "{}");
    size_t whole = arguments->len;
    for (size_t max = SHOWN_BYTES / 4; arguments->len > SHOWN_BYTES && !call->command; max /= 4) {
        if (max < MIN_STRING_SHOWN)
            return false;
        buf_resize(arguments, 0);
        redact_json(NULL, arguments, call->arguments,
                    (RedactLimits){.string_bytes = max, .to_read = true});
    }
    if (arguments->len != whole)
        buf_printf(reason, "WARNING: the arguments have %zu bytes, and NOT ALL ARE SHOWN. ", whole);
    buf_puts(reason, call->pass.authz.decision.reason);
    return true;
}

Step approval_refuse_too_large(Call *call) {
    return call_fail(call, STATUS_DENIED,
                     "It needs approval, and is too large to show to a person. Split it up.");
}

static Step ask_supervisor(Call *call, Asking asking) {
    CallApproval *approval = &call->approval;
    const Decision *decision = &call->pass.authz.decision;
    SCOPED(Buf) shown = {0};
    SCOPED(Buf) reason = {0};
    /* The supervisor shows a command from its ticket. */
    if (!call->command && !approval_show(call, &shown, &reason))
        return approval_refuse_too_large(call);
    assert(asking != ASKING_EARLIER || approval->asking == ASKING_NOBODY);
    approval->asking = asking;
    approval->has_update = false;
    uint64_t id = pending_ipc_open(&approval->ipc, ROLE_SUPERVISOR, on_update, call);
    Error error;
    if (!link_try_send(
            broker.supervisor,
            MESSAGE_OF(approval_ask, .id = id, .session = call->session->id,
                       .probe = asking == ASKING_EARLIER, .if_watched = hook_can_ask(call),
                       .ticket = command_ticket(call), .call_id = call->call_id.text,
                       .fingerprint = approval->asked_for.hex, .server = call_server(call),
                       .tool = call->tool->name, .arguments = buf_text(&shown),
                       .paths = strings_list(&decision->targets), .reason = buf_text(&reason),
                       .deletion = decision->deletion, .grant = call->pass.authz.proposal),
            &error))
        return error.code == ERROR_TOO_LARGE
                   ? approval_refuse_too_large(call)
                   : call_fail(call, STATUS_FAILED,
                               "It needs approval, and Postern's supervisor has ended.");
    return STEP_WAIT;
}

void approval_stop_asking(Call *call) {
    CallApproval *approval = &call->approval;
    if (approval->asking == ASKING_NOBODY)
        return;
    if (approval->asking == ASKING_QUEUE &&
        (!approval->has_update || approval->state == APPROVAL_WAITING))
        link_send(broker.supervisor, approval_leave, .id = approval->ipc.id,
                  .allowed = call->pass.authz.state == AUTHZ_DECIDED &&
                             call->pass.authz.decision.effect == EFFECT_ALLOW);
    elicit_withdraw(call);
    pending_ipc_close(&approval->ipc);
    progress_wait_for(call, NULL);
    approval->asking = ASKING_NOBODY;
}

void approval_take_answer(Call *call, ApprovalAnswer answer) {
    CallApproval *approval = &call->approval;
    approval->asking = ASKING_CLIENT;
    approval->has_update = true;
    approval->state = answer == ANSWER_YES  ? APPROVAL_APPROVED
                      : answer == ANSWER_NO ? APPROVAL_DENIED
                                            : APPROVAL_NONE;
    approval->form = answer == ANSWER_EMPTY ? FORM_RETURNED_EMPTY : FORM_RETURNED;
    if (approval->state == APPROVAL_NONE)
        return;
    const char *caller = call->session->run->caller.user;
    replace(&approval->approver, caller ? caller : broker.ctx.user);
    replace(&approval->via, APPROVAL_VIA_CLIENT);
    link_send(broker.supervisor, approval_elicited, .session = call->session->id,
              .call_id = call->call_id.text, .server = call->command ? "" : call_server(call),
              .tool = call->tool->name, .approved = answer == ANSWER_YES);
}

static Step begin_asking(Call *call) {
    ApprovalAnswer answer;
    if (!elicit_is_possible(call))
        return ask_supervisor(call, ASKING_QUEUE);
    if (!elicit_collect(call, call->approval.asked_for, &answer))
        return ask_supervisor(call, ASKING_EARLIER);
    approval_take_answer(call, answer);
    return STEP_GO;
}

static Step leave_pending(Call *call, bool waited) {
    const char *id = call->approval.id;
    if (!id && call->session->run->hosted && !waited)
        return call_fail(call, STATUS_NEEDS_APPROVAL,
                         "%s\nNobody can approve it, since this run has approvals off. Go on "
                         "without it, or say that it is needed.",
                         call->pass.authz.decision.reason);
    /* The id comes first, since agents cut a long message short. */
    return call_fail(call, STATUS_NEEDS_APPROVAL,
                     "Ask %s to run `postern approve %s`, then repeat this exact call.\n%s%s%s",
                     broker.ctx.cannot_approve ? "an approver" : "the user", id ? id : "--watch",
                     call->approval.form == FORM_RETURNED_EMPTY
                         ? "The client accepted the form without \"approve\": true. "
                         : "",
                     !waited                ? ""
                     : hook_is_caller(call) ? "Nobody decided in the time that a hook has. "
                                            : "Nobody decided within timeouts.approval. ",
                     call->pass.authz.decision.reason);
}

static Step follow_updates(Call *call) {
    CallApproval *approval = &call->approval;
    bool late = clock_ms() >= approval->due_ms;
    call->due_ms[DEADLINE_STAGE] = late ? 0 : approval->due_ms;
    if (approval->asking == ASKING_CLIENT && !approval->has_update && late) {
        elicit_withdraw(call);
        return ask_supervisor(call, ASKING_QUEUE);
    }
    if (!approval->has_update)
        return STEP_WAIT;
    switch (approval->state) {
    case APPROVAL_NONE:
        if (hook_can_ask(call)) {
            approval_stop_asking(call);
            call->hook.agent_asks = true;
            return STEP_GO;
        }
        if (approval->asking == ASKING_CLIENT || approval->form != FORM_OUTSTANDING)
            return ask_supervisor(call, ASKING_QUEUE);
        approval->asking = ASKING_CLIENT;
        approval->has_update = false;
        progress_count_wait(call, true);
        return elicit_ask(call, approval->asked_for);
    case APPROVAL_WAITING:
        progress_wait_for(call, approval->id);
        return late ? leave_pending(call, true) : STEP_WAIT;
    case APPROVAL_PENDING:
        return leave_pending(call, false);
    case APPROVAL_APPROVED:
        approval->given_for = approval->asked_for;
        approval_stop_asking(call);
        return STEP_AGAIN;
    default:
        return call_fail(call, STATUS_DENIED,
                         "A person refused this call. Do not try it another way: ask the user.");
    }
}

bool approval_is_given(const Call *call) {
    return call->approval.given_for.hex[0];
}

Step approval_get(Call *call) {
    CallApproval *approval = &call->approval;
    if (call->pass.authz.decision.effect == EFFECT_ALLOW) {
        if (approval->asking != ASKING_NOBODY) {
            approval_stop_asking(call);
            approval->asked_for = (Digest){0};
        }
        return STEP_GO;
    }
    Digest fingerprint = fingerprint_of(call);
    if (streq(fingerprint.hex, approval->given_for.hex) || call->hook.agent_asks)
        return STEP_GO;
    if (!streq(fingerprint.hex, approval->asked_for.hex)) {
        approval_stop_asking(call);
        replace(&approval->approver, NULL);
        approval->asked_for = fingerprint;
        approval->given_for = (Digest){0};
        approval->due_ms = clock_ms() + hook_approval_ms(call);
        Step step = begin_asking(call);
        if (step != STEP_GO)
            return step;
    }
    return follow_updates(call);
}

void approval_clear(Call *call) {
    CallApproval *approval = &call->approval;
    free(approval->id);
    free(approval->approver);
    free(approval->via);
    free(approval->grant_id);
}
