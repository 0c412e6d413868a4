/* What the supervisor says of a program at the boundary, for the calls that are with it. */
#include "protocol/ipc/boundary.h"
#include "broker/daemon/call/command.h"

/* The supervisor's id of the command that it follows, or of the server that has its request. */
static uint64_t process_of(const Call *call) {
    if (call->state != CALL_DISPATCHED)
        return 0;
    if (call->command)
        return call->command->job ? call->command->job->ipc.id : 0;
    return call->request ? call->upstream->process.id : 0;
}

void calls_take_wait(const Message_boundary_wait *wait) {
    bool elicited = false;
    TAILQ_EACH_SAFE (session, &sessions, entry) {
        TAILQ_EACH_SAFE (call, &session->calls, entry) {
            if (!wait->id || process_of(call) != wait->id)
                continue;
            call_stop_clock(call, wait->approval[0]);
            progress_wait_for(call, wait->approval[0] ? wait->approval : NULL);
            if (wait->form[0])
                elicited |= elicit_for_program(call, wait->approval, wait->form);
            else
                elicit_withdraw(call);
        }
    }
    if (wait->form[0] && !elicited)
        link_send(broker.supervisor, boundary_elicited, wait->approval, APPROVAL_NONE);
}

/* A command's are kept by its job, which may outlast the call. */
void calls_take_refusal(const Message_boundary_refused *refused) {
    TAILQ_EACH_SAFE (session, &sessions, entry)
        TAILQ_EACH_SAFE (call, &session->calls, entry)
            if (refused->id && !call->command && process_of(call) == refused->id)
                refusals_add(&call->refusals, refused);
}

void call_add_refused(const Call *call, Status status, Buf *result) {
    const CommandCall *command = call->command;
    SCOPED(Refusals) refusals = {0};
    if (!command || !(command->outside || command->beyond.count) ||
        (status != STATUS_NEEDS_APPROVAL && status != STATUS_DENIED))
        return;
    const char *approval = status == STATUS_NEEDS_APPROVAL ? call->approval.id : NULL;
    refusals_add(&refusals, &(Message_boundary_refused){
                                .kind = command->outside ? BOUNDARY_OUTSIDE : BOUNDARY_PATH,
                                .targets = command->outside ? LIST(command->text)
                                                            : strings_list(&command->beyond),
                                .approval = approval ?: "",
                                .reason = ""});
    json_open(result, "structuredContent", '{');
    refusals_add_member(result, "refused", &refusals);
    buf_putc(result, '}');
}
