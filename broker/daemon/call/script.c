#include "broker/daemon/call/script.h"

#include "broker/daemon/call/command.h"

#include <unistd.h>

bool call_is_script(const Call *call) {
    return call->builtin == BUILTIN_COMMAND && json_is_true(json_get(call->arguments, "tools"));
}

Step script_check(Call *call) {
    if (!call_is_script(call))
        return STEP_GO;
    const char *obstacle =
        session_is_inner(call->session) ? "this call comes from such a command"
        : command_is_background(call)   ? "a job outlives its call; leave out \"background\""
        : call->command->outside        ? "they are reached from a sandbox; leave out \"outside\""
                                        : NULL;
    return obstacle ? call_fail(call, STATUS_INVALID_ARGUMENTS,
                                "This command cannot have \"tools\": %s.", obstacle)
                    : STEP_GO;
}

void script_close(Call *call) {
    CommandCall *command = call->command;
    if (!command->listener)
        return;
    const int listener = event_get_fd(command->listener);
    event_free(steal(&command->listener));
    close(listener);
    timer_free(steal(&command->listen_again));
    TAILQ_EACH_SAFE (session, &sessions, entry) {
        if (session->script != call)
            continue;
        session->script = NULL;
        TAILQ_EACH_SAFE (inner, &session->calls, entry)
            call_cancel(inner, "the command that made it has ended");
        session_close_transport(session, NULL);
    }
}

void script_note_wait(Call *call) {
    const Call *waiting = NULL;
    TAILQ_EACH_SAFE (session, &sessions, entry)
        TAILQ_EACH_SAFE (inner, &session->calls, entry)
            if (session->script == call && inner->progress.waiting_for)
                waiting = inner;
    call_stop_clock(call, waiting);
    progress_wait_for(call, waiting ? waiting->approval.id ?: "" : NULL);
}

size_t script_session_count(const Call *call) {
    size_t count = 0;
    TAILQ_EACH_SAFE (session, &sessions, entry)
        count += session->script == call;
    return count;
}
