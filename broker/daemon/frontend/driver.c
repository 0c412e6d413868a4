#include "broker/daemon/frontend/driver.h"

#include "broker/daemon/call/task.h"
#include "broker/daemon/core/state_cache.h"
#include "broker/daemon/frontend/methods.h"
#include "protocol/base/log.h"

#define KEPT_NODES 4096
/* The handshake waits this long for the servers' saved instructions. */
#define STATE_CACHE_WAIT_MS 250

static void look_again(void *context UNUSED) {
    broker_wake();
}

void session_drop(AgentSession *session, const char *problem) {
    TAILQ_EACH_SAFE (call, &session->calls, entry)
        if (!hook_is_held(call))
            call_cancel(call, problem ? problem : "the agent has gone");
    session_close_transport(session, problem);
}

void session_finish(AgentSession *session, const char *reason) {
    if (session->ending)
        return;
    session->ending = xstrdup(reason);
    if (session_is_open(session))
        session_enter(session, SESSION_ENDING);
    TAILQ_EACH_SAFE (call, &session->calls, entry)
        call_interrupt(call, reason);
    session_pace(session);
    broker_wake();
}

static void on_stall(void *context) {
    AgentSession *session = context;
    log_line("%s: the agent does not read its replies, and is disconnected", session->run->id);
    session_drop(session, "the agent stopped reading its replies");
}

static void on_line(void *context, char *line, size_t len) {
    AgentSession *session = context;
    Rpc rpc;
    RpcFault fault;
    if (rpc_parse(&rpc, &session->doc, line, len, &fault))
        methods_take(session, MAIN_CHANNEL, &rpc);
    else
        rpc_put_error(session_output(session, MAIN_CHANNEL), str(fault.sniff.id), fault.code,
                      fault.why.text, (Str){0});
    if (session->doc.nodes.cap > KEPT_NODES)
        json_doc_clear(&session->doc);
    session_pace(session);
}

static void on_oversize(void *context, const Sniff *sniff) {
    AgentSession *session = context;
    Error why;
    error_set(&why, "the message is over the limit of %zu bytes (limits.messageBytes)",
              broker.config->limits.message_bytes);
    rpc_put_error(session_output(session, MAIN_CHANNEL), str(sniff->id), RPC_INVALID_REQUEST,
                  why.text, (Str){0});
}

static void on_broken(void *session) {
    session_drop(session, NULL);
}

/* `echo REQUEST | postern stdio` ends its input too, and still waits for the answer. */
static void on_input_ended(void *context) {
    AgentSession *session = context;
    session->input_ended = true;
    if (stream_reader_gone(session->stream))
        session_drop(session, NULL);
    broker_wake();
}

static void on_wrote(void *session) {
    session_note_written(session);
}

AgentSession *session_open_channels(const Message_session_open *message, Bindings *bindings,
                                    const Caller *caller, ReplyChannels channels) {
    AgentSession *session = NEW(AgentSession);
    session->id = message->session;
    session->verb = (SessionVerb)message->verb;
    session->scope = xstrdup(message->scope);
    session->is_agent = channels.context || message->verb == SESSION_VERB_STDIO;
    session->channels = channels;
    session->batch = message->batch;
    session->opened_ms = clock_ms();
    trace_context_read(&session->trace, str(message->traceparent));
    session->wake = timer_new(look_again, NULL);
    session->stall = timer_new(on_stall, session);
    strings_add_all(&session->may_read, message->may_read);
    strings_add_all(&session->may_write, message->may_write);
    bindings_replace(&session->bindings, bindings);
    session->run = run_open(message, &session->bindings, caller);
    TAILQ_INIT(&session->calls);
    TAILQ_INSERT_TAIL(&sessions, session, entry);
    broker_wake();
    return session;
}

void session_open_stream(Message_session_open *message, Bindings *bindings) {
    AgentSession *session =
        session_open_channels(message, bindings, &(Caller){0}, (ReplyChannels){0});
    session->stream = stream_new(
        steal_fd(&message->in), steal_fd(&message->out),
        (StreamHandler){on_line, on_oversize, on_input_ended, on_broken, on_wrote, session});
    session_pace(session);
}

static void session_free(AgentSession *session) {
    TAILQ_REMOVE(&sessions, session, entry);
    notifications_end(session);
    tasks_leave(session);
    run_close(session->run);
    bindings_clear(&session->bindings);
    json_doc_clear(&session->doc);
    timer_free(session->wake);
    timer_free(session->stall);
    VEC_EACH (listing, &session->listings)
        free(listing->id);
    vec_clear(&session->listings);
    json_doc_clear(&session->capabilities_doc);
    map_free_values(&session->questions);
    strings_clear(&session->may_read);
    strings_clear(&session->may_write);
    free(session->scope);
    free(session->ending);
    free(session->client);
    free(session);
}

static void begin_reading(AgentSession *session) {
    uint64_t waited = clock_ms() - session->opened_ms;
    if (session->run->problem)
        session_drop(session, session->run->problem);
    else if (session->run->caller.user && !session->channels.context && !session_is_inner(session))
        session_drop(session, "that run belongs to an HTTP caller");
    else if (state_cache_loaded() || waited >= STATE_CACHE_WAIT_MS)
        session_enter(session, SESSION_SERVING);
    else
        timer_start(session->wake, STATE_CACHE_WAIT_MS - waited);
}

static void close_when_done(AgentSession *session) {
    bool answered = session->call_count == 0 && (session->ending || !session->listings.count);
    if (!session_is_open(session) || !answered || !(session->input_ended || session->ending))
        return;
    notifications_end(session);
    if (!session->stream || stream_queued(session->stream) == 0)
        session_close_transport(session, session->ending);
    else if (!session->batch && !timer_running(session->stall))
        timer_start(session->stall, STALL_MS);
}

static void session_poll(AgentSession *session) {
    Run *run = session->run;
    if (session->state == SESSION_OPENING || run->problem)
        begin_reading(session);
    if (session_is_open(session)) {
        bindings_follow_era(&session->bindings, session->era);
        if (session->era != ERA_ANY && run->ready && !session->started_servers) {
            session->started_servers = true;
            run_want(run, NULL);
        }
        run_poll(run, &session->bindings);
        uint64_t wait_ms = session->state != SESSION_OPENING ? run_listing_wait_ms(run) : 0;
        if (wait_ms)
            timer_start(session->wake, wait_ms);
        methods_answer_listings(session);
        notifications_tell(session);
    }
    TAILQ_EACH_SAFE (call, &session->calls, entry)
        call_advance(call);
    session_pace(session);
    close_when_done(session);
    if (!session_is_open(session) && session->call_count == 0 && !session->held_commands)
        session_free(session);
}

void sessions_poll(void) {
    TAILQ_EACH_SAFE (session, &sessions, entry)
        session_poll(session);
}

void sessions_configure(void) {
    AgentSession *session;
    TAILQ_FOREACH (session, &sessions, entry)
        if (session->run->ready)
            view_arrange(session->run);
    broker_wake();
}
