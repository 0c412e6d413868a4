/*
 * MCP over HTTP. The broker's lines become exchanges, and the server's messages become lines.
 *
 *   relay.c     the lines to and from the broker
 *   exchange.c  one message's way to the server: its POST, its stream, and resuming that
 *   session.c   the legacy era's session: its handshake, its own stream, and renewing it
 */
#pragma once

#include "broker/connector/core/server.h"
#include "broker/connector/remote/events.h"
#include "broker/mcp/failure.h"

typedef enum RequestKind {
    REQUEST_KIND_OTHER,
    REQUEST_KIND_DISCOVER,
    REQUEST_KIND_INITIALIZE,
    REQUEST_KIND_INITIALIZED,
    REQUEST_KIND_LIST_TOOLS,
    REQUEST_KIND_CALL,
    REQUEST_KIND_SUBSCRIPTIONS, /* the stateless era's stream of notifications */
    REQUEST_KIND_NOTIFICATIONS, /* the legacy era's: a GET */
    REQUEST_KIND_OLD_STREAM,    /* HTTP+SSE: a GET that carries all that the server says */
} RequestKind;

typedef struct RemoteExchange {
    TAILQ_ENTRY(RemoteExchange) entry;
    RequestKind request_kind;
    char *id; /* as JSON; NULL unless it is a request */
    Buf body;
    Strings mirrored; /* headers; only the stateless era has any */
    bool own;         /* the broker did not ask, and does not hear of it */

    bool waiting; /* for its turn to be sent */
    HttpRequest *http;
    Events events;
    Timer *timer;
    uint64_t token, session; /* which ones it was sent with */
    uint64_t streamed_ms;    /* when its last stream began, or 0 */
    bool streamed, resuming, finished, cancelled;
    bool had_new_session, had_second_try;
    unsigned challenges;
    unsigned setbacks; /* reconnections in a row that brought nothing */
} RemoteExchange;

/* ---- exchange.c ---- */

/* `rpc` is `line`, parsed. Both are NULL or empty for a GET. It is sent from the loop. */
RemoteExchange *remote_exchange_new(RequestKind request_kind, const Rpc *rpc, Str line);
RemoteExchange *exchange_find(Str id);
/* It has had its answer. The stream may still end in good order, which keeps the connection. */
void exchange_finish(RemoteExchange *exchange);
void exchange_fail(RemoteExchange *exchange, FailureKind kind, bool sent, const char *problem,
                   uint64_t retry_after);
/* The broker has cancelled it. Tells whether the server needs that in a message. */
bool exchange_cancel(RemoteExchange *exchange);
/* Something has changed that waiting ones depend on. */
void exchanges_wake(void);
void exchanges_fail_waiting(FailureKind kind, const char *problem, uint64_t retry_after);

/* ---- relay.c ---- */

void relay_open(Message_remote_open *message);
size_t relay_max_bytes(void);
/* Passes on a body, or an event's data, that came on this exchange. It may change the bytes. */
void relay_take(RemoteExchange *from, Buf *text, bool oversize);
void relay_failure(Str id, FailureKind kind, bool sent, const char *problem, uint64_t retry_after);
/* Notifications may have been missed. */
void relay_suspect_changes(void);

/* ---- session.c ---- */

/* Notes what a new session would have to be told again. */
void session_note_request(const Rpc *rpc, Str line);
/* Whether it may go now. If it may not, what it waits for has been started. */
bool session_admits(const RemoteExchange *exchange);
/* Adds the session's headers, and returns the URL. */
const char *session_address(RemoteExchange *exchange, Strings *headers);
void session_take_head(const RemoteExchange *exchange, const HttpAnswer *answer);
void session_take_reply(const RemoteExchange *exchange, const Rpc *reply);
void session_take_endpoint(const char *endpoint);
/* Whether a refusal means that the exchange should wait for another session or transport. */
bool session_takes_refusal(RemoteExchange *exchange, const HttpAnswer *answer);
/* `problem` is NULL if the server took it. */
void session_take_end(const RemoteExchange *exchange, FailureKind kind, const char *problem,
                      uint64_t retry_after);
bool session_is_old_transport(void);
/* Ends the session, and then the process. */
void remote_session_close(void);
