#include "broker/daemon/session/session.h"

#include <assert.h>

/* Past these, nothing more is read until calls have ended. */
#define MAX_CALLS 1024
#define MAX_CALL_BYTES (256 * MIB)
/* An agent with this much unread, who reads none of it for STALL_MS, is disconnected. */
#define BEHIND_BYTES (16 * MIB)
#define STORE_LOOK_MS 100

Sessions sessions = TAILQ_HEAD_INITIALIZER(sessions);

static size_t max_unread(void) {
    return 2 * broker.config->limits.message_bytes + BEHIND_BYTES;
}

bool session_is_open(const AgentSession *session) {
    return session->state != SESSION_CLOSED;
}

bool session_is_inner(const AgentSession *session) {
    return session->parent_call_id.text[0];
}

void session_enter(AgentSession *session, SessionState next) {
    assert(next > session->state);
    session->state = next;
}

Buf *session_output(AgentSession *session, ReplyChannel channel) {
    static Buf nowhere;
    Buf *out = session->channels.context
                   ? session->channels.output(session->channels.context, channel)
                   : NULL;
    if (out)
        return out;
    if (session->stream) {
        session->overrun |= stream_queued(session->stream) > max_unread();
        if (!session->overrun)
            return stream_output(session->stream);
        timer_start(session->stall, 0);
    }
    buf_clear(&nowhere);
    return &nowhere;
}

void session_refuse_params(AgentSession *session, ReplyChannel channel, const Rpc *rpc,
                           const char *why) {
    rpc_put_error(session_output(session, channel), json_raw(rpc->id), RPC_INVALID_PARAMS, why,
                  (Str){0});
}

bool session_is_behind(const AgentSession *session) {
    if (session->channels.context)
        return session->channels.unsent(session->channels.context) > MIB;
    return !session->stream || stream_queued(session->stream) > MIB;
}

bool session_takes_requests(AgentSession *session) {
    bool full = store_full(broker.store);
    if (full)
        timer_start(session->wake, STORE_LOOK_MS);
    session->held_back = session->state != SESSION_SERVING || full ||
                         session->call_count >= MAX_CALLS || session->listings.count >= MAX_CALLS ||
                         session->call_bytes >= MAX_CALL_BYTES;
    return !session->held_back;
}

void session_pace(AgentSession *session) {
    if (!session->stream)
        return;
    bool behind = stream_queued(session->stream) > BEHIND_BYTES;
    if (behind && !timer_running(session->stall))
        timer_start(session->stall, STALL_MS);
    stream_pause(session->stream, !session_takes_requests(session) || behind);
}

void session_note_room(AgentSession *session) {
    session_pace(session);
    if (session->input_ended || session->state >= SESSION_ENDING ||
        (session->channels.context && session->held_back))
        broker_wake();
}

void session_close_transport(AgentSession *session, const char *problem) {
    if (!session_is_open(session))
        return;
    session_enter(session, SESSION_CLOSED);
    stream_free(steal(&session->stream));
    if (session->channels.context)
        session->channels.closed(steal(&session->channels.context), problem);
    timer_stop(session->stall);
    if (!session->held_commands && !session_is_inner(session))
        link_send(broker.supervisor, session_closed, .session = session->id, .problem = problem);
    broker_wake();
}

void session_note_hold_ended(AgentSession *session) {
    if (--session->held_commands == 0 && !session_is_open(session))
        link_send(broker.supervisor, session_closed, .session = session->id);
    broker_wake();
}

AgentSession *session_by_id(uint64_t id) {
    AgentSession *session;
    TAILQ_FOREACH (session, &sessions, entry)
        if (session->id == id && !session_is_inner(session))
            break;
    return session;
}

void session_note_written(AgentSession *session) {
    if (!session->overrun && stream_queued(session->stream) <= max_unread())
        timer_stop(session->stall);
    if (session->awaits_reader && !session_is_behind(session)) {
        session->awaits_reader = false;
        broker_wake();
    }
    session_note_room(session);
}
