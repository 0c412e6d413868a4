/* One agent's connection: its state and its output, which is all that a call needs of it. It
 * outlives its stream until its calls have ended and been recorded. broker/daemon/frontend/driver.h
 * opens and ends it. */
#pragma once

#include "broker/daemon/run/run.h"
#include "protocol/ipc/trace_context.h"

typedef struct Call Call;

/* Where the answer to one request goes, with all that is sent about it first. A transport with one
 * stream has only MAIN_CHANNEL, which also takes what concerns no request. */
typedef uint64_t ReplyChannel;
#define MAIN_CHANNEL 0

/* A transport that has a reply channel for each request. */
typedef struct ReplyChannels {
    /* Returns NULL once that channel is closed. */
    Buf *(*output)(void *context, ReplyChannel channel);
    size_t (*unsent)(const void *context);
    void (*closed)(void *context, const char *problem);
    void *context;
} ReplyChannels;

/* A request that is answered later. */
typedef struct Deferred {
    char *id;
    Audience audience;
    ReplyChannel channel;
} Deferred;

typedef enum Topic {
    TOPIC_TOOLS,
    TOPIC_PROMPTS,
    TOPIC_RESOURCES,
    TOPICS
} Topic;

typedef struct Watcher Watcher;

/* A stateless subscription, or the connection itself in the legacy era. */
typedef struct Subscriber {
    char *id; /* JSON; NULL in the legacy era */
    ReplyChannel channel;
    bool acknowledged, wants[TOPICS];
    uint64_t told[TOPICS];
    VEC(Watcher *) watchers;
} Subscriber;

typedef struct Notifications {
    Subscriber legacy;
    VEC(Subscriber *) listeners;
    uint64_t listed; /* the tools that a stateless agent last got */
    size_t watch_count;
    int min_level; /* of logs, in the legacy era */
    bool level_is_set;
    uint64_t window_ms;
    unsigned in_window;
} Notifications;

/* It only moves down this list, and may skip steps. */
typedef enum SessionState {
    SESSION_OPENING, /* nothing is read until the servers' saved instructions are at hand */
    SESSION_SERVING,
    SESSION_ENDING, /* it takes no more requests, and closes once its output is written */
    SESSION_CLOSED, /* it has no transport, and is freed once its calls have ended */
} SessionState;

typedef struct AgentSession {
    TAILQ_ENTRY(AgentSession) entry;
    SessionState state; /* see session_enter() */
    uint64_t id;
    SessionVerb verb;
    char *scope;
    bool is_agent; /* and not one of Postern's own commands */
    bool batch;
    Era era; /* an agent's, from its first request */
    Bindings bindings;
    Run *run;

    /* It has one of these until it is closed. */
    Stream *stream;
    ReplyChannels channels;
    JsonDoc doc;
    bool held_back;     /* session_takes_requests() last said no */
    bool awaits_reader; /* a call holds output back until it is no longer behind */
    bool started_servers;
    bool input_ended; /* the agent may still read its replies */
    bool overrun;     /* output was left out, so it is about to be dropped */
    char *ending;     /* the reason given to session_finish(), or NULL */
    Timer *wake, *stall;
    uint64_t opened_ms;

    TraceContext trace; /* from its environment, or the headers of its latest request */
    char *client;
    JsonDoc capabilities_doc;
    const Json *capabilities; /* the agent's, from a handshake of the legacy era */
    VEC(Deferred) listings;
    bool listing_is_new;
    Notifications notifications;
    Map questions; /* see broker/daemon/call/elicit.c */

    TAILQ_HEAD(, Call) calls;
    size_t call_count, call_bytes;

    /* Of an inner session: see broker/daemon/call/script.h. */
    Call *script; /* until that ends */
    Uuid parent_call_id;

    /* Of a hook. The supervisor keeps the session, and its tickets, while a command is held. */
    size_t held_commands;
    Strings may_read, may_write; /* the folders in commands.sandbox */
} AgentSession;

typedef TAILQ_HEAD(Sessions, AgentSession) Sessions;
extern Sessions sessions;

bool session_is_open(const AgentSession *session);
bool session_is_inner(const AgentSession *session);
/* If not, ask again after a broker_wake(). */
bool session_takes_requests(AgentSession *session);
AgentSession *session_by_id(uint64_t id);

/* Where to append whole lines. After the close they go nowhere. */
Buf *session_output(AgentSession *session, ReplyChannel channel);
void session_refuse_params(AgentSession *session, ReplyChannel channel, const Rpc *rpc,
                           const char *why);
/* Whether the agent is behind with reading, so that notifications may be left out. */
bool session_is_behind(const AgentSession *session);
/* A call has ended, or output was written. */
void session_note_room(AgentSession *session);
void session_note_hold_ended(AgentSession *session);

/* ---- For broker/daemon/frontend/driver.c ---- */

/* An agent that is far behind, and reads nothing for this long, is disconnected. */
#define STALL_MS 5000

/* Asserts that `next` comes after the present state. */
void session_enter(AgentSession *session, SessionState next);
/* Pauses or resumes the reading of its stream, by how much work and output it holds. */
void session_pace(AgentSession *session);
/* The agent has read some of its output. */
void session_note_written(AgentSession *session);
/* Closes the stream or the reply channels, and leaves the calls alone. */
void session_close_transport(AgentSession *session, const char *problem);
