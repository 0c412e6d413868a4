/* One agent's connection. It outlives its stream until its calls have ended and been recorded. */
#pragma once

#include "broker/catalog/run.h"

typedef struct Call Call;

/* Where the answer to one request goes, with all that is sent about it first. A transport with one
 * stream has only LANE_MAIN, which also takes what concerns no request. */
typedef uint64_t Lane;
#define LANE_MAIN 0

/* A request that is answered later. */
typedef struct Deferred {
    char *id;
    bool modern;
    Lane lane;
} Deferred;

typedef struct Session {
    TAILQ_ENTRY(Session) entry;
    uint64_t id;
    char *verb, *scope;
    bool is_agent; /* and not one of Postern's own commands */
    bool batch;
    Bindings bindings;
    Run *run;

    Stream *stream; /* NULL once it is closed */
    JsonDoc doc;
    bool reading, started_servers, input_ended;
    char *ending; /* why it closes once its output is written */
    Timer *wake, *stall;
    uint64_t opened_ms;

    char *client;
    bool can_elicit; /* in the older era, where the handshake says so */
    VEC(Deferred) listings, subscriptions;
    bool listing_is_new, listed_legacy;
    Digest told, told_fixed; /* the views that the agent last heard of */
    Map questions;           /* see call/elicit.c */

    TAILQ_HEAD(, Call) calls;
    size_t call_count, call_bytes;
} Session;

typedef TAILQ_HEAD(Sessions, Session) Sessions;
extern Sessions sessions;

/* Takes `bindings`. */
void session_open(Message_session_open *message, Bindings *bindings);
Session *session_find(uint64_t id);
/* Answers every call, then closes. */
void session_end(Session *session, const char *reason);
/* Closes now, and cancels every call. */
void session_drop(Session *session, const char *problem);
void sessions_poll(void);
void sessions_configure(void);

/* Where to append whole lines. After the close they go nowhere. */
Buf *session_output(Session *session, Lane lane);
/* Whether the agent is behind with reading, so that news may be left out. */
bool session_is_behind(const Session *session);
void session_note_call_ended(Session *session);

/* ---- methods.c: what an agent may ask, in either era ---- */

void methods_take(Session *session, Lane lane, const Rpc *rpc);
/* Cancels what was asked on it. */
void methods_close_lane(Session *session, Lane lane);
/* Answers the listings that need wait no longer. */
void methods_answer_listings(Session *session);
/* Sends list_changed if the agent's list is out of date. Returns whether it did. */
bool methods_tell_changes(Session *session);
void methods_end_subscriptions(Session *session);
