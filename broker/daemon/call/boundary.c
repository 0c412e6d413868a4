/* What the supervisor says of a program at the boundary, for the calls that are with it. */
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
    TAILQ_EACH_SAFE (session, &sessions, entry) {
        TAILQ_EACH_SAFE (call, &session->calls, entry) {
            if (!wait->id || process_of(call) != wait->id)
                continue;
            call_stop_clock(call, wait->approval[0]);
            progress_wait_for(call, wait->approval[0] ? wait->approval : NULL);
        }
    }
}

/* A command's are kept by its job, which may outlast the call. */
void calls_take_refusal(const Message_boundary_refused *refused) {
    TAILQ_EACH_SAFE (session, &sessions, entry)
        TAILQ_EACH_SAFE (call, &session->calls, entry)
            if (refused->id && !call->command && process_of(call) == refused->id)
                refusals_add(&call->refusals, refused);
}
