/* Getting a person's decision: one already made, then the agent's own prompt, then the queue. */
#include "broker/call/call.h"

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
                     str(call->member ? call->member->identity : ""), buf_str(&targets));
}

static void replace(char **text, const char *next) {
    free(*text);
    *text = next && next[0] ? xstrdup(next) : NULL;
}

static void on_update(void *context, Message *message) {
    Call *call = context;
    Consent *consent = &call->consent;
    if (message->type != MESSAGE_approval_update)
        return;
    const Message_approval_update *update = &message->approval_update;
    consent->has_update = true;
    consent->state =
        update->state <= APPROVAL_APPROVED ? (ApprovalState)update->state : APPROVAL_DENIED;
    replace(&consent->id, update->approval);
    replace(&consent->approver, update->approver);
    replace(&consent->via, update->via);
    replace(&consent->grant_id, update->grant_id);
    call_advance(call);
}

/* Nothing is redacted, since the agent chooses what looks secret. Only the ends of long strings are
 * ever left out, so that padding cannot push an argument out of sight. */
bool consent_show(const Call *call, Buf *arguments, Buf *reason) {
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

Step consent_refuse_too_large(Call *call) {
    return call_fail(call, STATUS_DENIED,
                     "It needs approval, and is too large to show to a person. Split it up.");
}

static Step ask_supervisor(Call *call, Asking asking) {
    Consent *consent = &call->consent;
    const Decision *decision = &call->pass.authz.decision;
    SCOPED(Buf) shown = {0};
    SCOPED(Buf) reason = {0};
    /* The supervisor shows a command from its ticket. */
    if (!call->command && !consent_show(call, &shown, &reason))
        return consent_refuse_too_large(call);
    assert(asking != ASKING_EARLIER || consent->asking == ASKING_NOBODY);
    consent->asking = asking;
    consent->has_update = false;
    uint64_t id = pending_ipc_open(&consent->ipc, ROLE_SUPERVISOR, on_update, call);
    if (!link_send(broker.supervisor, approval_ask, .id = id, .session = call->session->id,
                   .probe = asking == ASKING_EARLIER, .if_watched = hook_can_ask(call),
                   .ticket = command_ticket(call), .call_id = call->call_id.text,
                   .fingerprint = consent->asked_for.hex, .server = call_server(call),
                   .tool = call->tool->name, .arguments = buf_text(&shown),
                   .paths = strings_list(&decision->targets), .reason = buf_text(&reason),
                   .deletion = decision->deletion, .grant = call->pass.authz.proposal))
        return link_is_open(broker.supervisor)
                   ? consent_refuse_too_large(call)
                   : call_fail(call, STATUS_FAILED,
                               "It needs approval, and Postern's supervisor has ended.");
    return STEP_WAIT;
}

void consent_stop_asking(Call *call) {
    Consent *consent = &call->consent;
    if (consent->asking == ASKING_NOBODY)
        return;
    if (consent->asking == ASKING_QUEUE &&
        (!consent->has_update || consent->state == APPROVAL_WAITING))
        link_send(broker.supervisor, approval_leave, .id = consent->ipc.id);
    elicit_withdraw(call);
    pending_ipc_close(&consent->ipc);
    progress_wait_for(call, NULL);
    consent->asking = ASKING_NOBODY;
}

void consent_take_answer(Call *call, Answer answer) {
    Consent *consent = &call->consent;
    consent->asking = ASKING_CLIENT;
    consent->has_update = true;
    consent->state = answer == ANSWER_YES  ? APPROVAL_APPROVED
                     : answer == ANSWER_NO ? APPROVAL_DENIED
                                           : APPROVAL_NONE;
    consent->form = answer == ANSWER_EMPTY ? FORM_RETURNED_EMPTY : FORM_RETURNED;
    if (consent->state == APPROVAL_NONE)
        return;
    const char *caller = call->session->run->caller.user;
    replace(&consent->approver, caller ? caller : broker.ctx.user);
    replace(&consent->via, CONSENT_VIA_CLIENT);
    link_send(broker.supervisor, approval_elicited, .session = call->session->id,
              .call_id = call->call_id.text, .server = call->command ? "" : call_server(call),
              .tool = call->tool->name, .approved = answer == ANSWER_YES);
}

static Step begin_asking(Call *call) {
    Answer answer;
    if (!elicit_is_possible(call))
        return ask_supervisor(call, ASKING_QUEUE);
    if (!elicit_collect(call, call->consent.asked_for, &answer))
        return ask_supervisor(call, ASKING_EARLIER);
    consent_take_answer(call, answer);
    return STEP_GO;
}

static Step leave_pending(Call *call, bool waited) {
    const char *id = call->consent.id;
    if (!id && call->session->run->hosted && !waited)
        return call_fail(call, STATUS_NEEDS_APPROVAL,
                         "%s\nNobody can approve it, since this run has approvals off. Go on "
                         "without it, or say that it is needed.",
                         call->pass.authz.decision.reason);
    return call_fail(call, STATUS_NEEDS_APPROVAL,
                     "%s\n%s%sAsk %s to run `postern approve %s`, then repeat this exact call.",
                     call->pass.authz.decision.reason,
                     call->consent.form == FORM_RETURNED_EMPTY
                         ? "The client accepted the form without \"approve\": true. "
                         : "",
                     !waited                ? ""
                     : hook_is_caller(call) ? "Nobody decided in the time that a hook has. "
                                            : "Nobody decided within timeouts.approval. ",
                     broker.ctx.cannot_approve ? "an approver" : "the user", id ? id : "--watch");
}

static Step follow_notifications(Call *call) {
    Consent *consent = &call->consent;
    bool late = clock_ms() >= consent->due_ms;
    call->due_ms[DEADLINE_STAGE] = late ? 0 : consent->due_ms;
    if (consent->asking == ASKING_CLIENT && !consent->has_update && late) {
        elicit_withdraw(call);
        return ask_supervisor(call, ASKING_QUEUE);
    }
    if (!consent->has_update)
        return STEP_WAIT;
    switch (consent->state) {
    case APPROVAL_NONE:
        if (hook_can_ask(call)) {
            consent_stop_asking(call);
            call->hook.agent_asks = true;
            return STEP_GO;
        }
        if (consent->asking == ASKING_CLIENT || consent->form != FORM_OUTSTANDING)
            return ask_supervisor(call, ASKING_QUEUE);
        consent->asking = ASKING_CLIENT;
        consent->has_update = false;
        return elicit_ask(call, consent->asked_for);
    case APPROVAL_WAITING:
        progress_wait_for(call, consent->id);
        return late ? leave_pending(call, true) : STEP_WAIT;
    case APPROVAL_PENDING:
        return leave_pending(call, false);
    case APPROVAL_APPROVED:
        consent->given_for = consent->asked_for;
        consent_stop_asking(call);
        return STEP_AGAIN;
    default:
        return call_fail(call, STATUS_DENIED,
                         "A person refused this call. Do not try it another way: ask the user.");
    }
}

bool consent_is_given(const Call *call) {
    return call->consent.given_for.hex[0];
}

Step consent_get(Call *call) {
    Consent *consent = &call->consent;
    if (call->pass.authz.decision.effect == EFFECT_ALLOW) {
        if (consent->asking != ASKING_NOBODY) {
            consent_stop_asking(call);
            consent->asked_for = (Digest){0};
        }
        return STEP_GO;
    }
    Digest fingerprint = fingerprint_of(call);
    if (streq(fingerprint.hex, consent->given_for.hex) || call->hook.agent_asks)
        return STEP_GO;
    if (!streq(fingerprint.hex, consent->asked_for.hex)) {
        consent_stop_asking(call);
        replace(&consent->approver, NULL);
        consent->asked_for = fingerprint;
        consent->given_for = (Digest){0};
        consent->due_ms = clock_ms() + hook_approval_ms(call);
        Step step = begin_asking(call);
        if (step != STEP_GO)
            return step;
    }
    return follow_notifications(call);
}

void consent_clear(Call *call) {
    Consent *consent = &call->consent;
    free(consent->id);
    free(consent->approver);
    free(consent->via);
    free(consent->grant_id);
}
