#include "broker/daemon/frontend/script_socket.h"

#include "broker/daemon/call/command.h"
#include "broker/daemon/call/script.h"
#include "broker/daemon/frontend/driver.h"

#include <errno.h>
#include <sys/socket.h>

/* Further connections wait their turn. */
#define MAX_INNER_SESSIONS 32
#define LISTEN_AGAIN_MS 20

/* It has its parent's id, since the supervisor knows of no other. */
static void open_inner_session(Call *call, int fd) {
    const AgentSession *parent = call->session;
    Bindings bindings = bindings_copy(&parent->bindings);
    Message_session_open opening = {.session = parent->id,
                                    .verb = SESSION_VERB_CALL,
                                    .run = parent->run->id,
                                    .scope = parent->scope,
                                    .may_read = strings_list(&parent->may_read),
                                    .may_write = strings_list(&parent->may_write),
                                    .in = fd,
                                    .out = fd};
    session_open_stream(&opening, &bindings);
    AgentSession *inner = TAILQ_LAST(&sessions, Sessions);
    inner->script = call;
    inner->parent_call_id = call->call_id;
}

static void listen_again(void *context) {
    event_add(((Call *)context)->command->listener, NULL);
}

static void on_connection(evutil_socket_t listener, short what UNUSED, void *context) {
    Call *call = context;
    const bool has_room = script_session_count(call) < MAX_INNER_SESSIONS;
    const int fd = has_room ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (fd >= 0) {
        open_inner_session(call, fd);
    } else if (!has_room || (errno != EAGAIN && errno != ECONNABORTED)) {
        event_del(call->command->listener);
        timer_start(call->command->listen_again, LISTEN_AGAIN_MS);
    }
}

void script_socket_listen(Message_script_socket *message) {
    TAILQ_EACH_SAFE (session, &sessions, entry) {
        TAILQ_EACH_SAFE (call, &session->calls, entry) {
            CommandCall *command = call->command;
            if (call->state != CALL_DISPATCHED || !command || !command->job ||
                command->job->ipc.id != message->id || command->listener)
                continue;
            command->listener = must(event_new(loop(), steal_fd(&message->listener),
                                               EV_READ | EV_PERSIST, on_connection, call));
            command->listen_again = timer_new(listen_again, call);
            listen_again(call);
        }
    }
}

/* The copies go first, so that a server which only the old bindings used is seen to be unused. */
void script_socket_rebind(AgentSession *session, Bindings *next) {
    TAILQ_EACH_SAFE (inner, &sessions, entry)
        if (inner->script && inner->script->session == session)
            bindings_clear(&inner->bindings);
    bindings_replace(&session->bindings, next);
    TAILQ_EACH_SAFE (inner, &sessions, entry)
        if (inner->script && inner->script->session == session)
            inner->bindings = bindings_copy(&session->bindings);
}
