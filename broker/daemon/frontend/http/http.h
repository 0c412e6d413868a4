/*
 *   Endpoint ─┬─ Connection ── HttpExchange    one request, until its answer is handed to evhttp
 *             └─ HttpSession ── AgentSession   a run: a legacy era's session, or a credential's
 *
 * Each HttpExchange is a reply channel of that AgentSession. The legacy era's GET stream is
 * MAIN_CHANNEL.
 */
#pragma once

#include "broker/daemon/frontend/driver.h"
#include "broker/daemon/frontend/http/endpoint.h"
#include "broker/daemon/frontend/http/identity.h"
#include "broker/daemon/frontend/http/jwks.h"
#include "broker/daemon/frontend/methods.h"

#include <event2/http.h>

#define METADATA_PATH "/.well-known/oauth-protected-resource"
/* For a refusal that its HTTP status says all about. */
#define RPC_REFUSED (-32000)

enum {
    HTTP_ACCEPTED = 202,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_ACCEPTABLE = 406,
    HTTP_UNSUPPORTED_TYPE = 415,
    HTTP_TOO_MANY = 429,
};

typedef struct Connection Connection;
typedef struct HttpExchange HttpExchange;
typedef struct HttpSession HttpSession;
typedef TAILQ_HEAD(, HttpExchange) Exchanges;

/* A minute's worth of requests, which fills up again evenly. A zeroed one is full. */
typedef struct Allowance {
    double used;
    uint64_t at_ms;
} Allowance;

typedef struct Issuer {
    Jwks *jwks; /* NULL until some have come */
    uint64_t got_ms;
    bool asking;
    Allowance asks;
    Map known_tokens; /* Identities by the token's hash, to spare the signature */
} Issuer;

typedef struct Endpoint {
    TAILQ_ENTRY(Endpoint) entry;
    uint64_t id;
    Listen listen;
    Strings hosts;
    char *secret; /* with TLS: each connection starts with a line that has it */
    Issuer issuer;
    struct evhttp *http;
    struct evhttp_bound_socket *bound;
    struct evconnlistener *acceptor; /* NULL once it is closed */
    Timer *accept_again, *closing;

    TAILQ_HEAD(, Connection) connections; /* the longest unused first */
    size_t connection_count, held_bytes;
    TAILQ_HEAD(, HttpSession) http_sessions;
    Map http_sessions_by_key, allowances;
    Allowance records; /* of refused callers */
} Endpoint;

typedef enum ConnectionState {
    CONNECTION_IDLE,
    CONNECTION_RECEIVING,
    CONNECTION_ANSWERING,
    CONNECTION_DROPPED,
} ConnectionState;

struct Connection {
    TAILQ_ENTRY(Connection) entry;
    Endpoint *endpoint;
    struct bufferevent *socket;
    struct evhttp_connection *http; /* NULL until its first timer */
    ConnectionState state;
    Timer *timer;
    uint64_t began_ms;
    size_t received, unsent; /* of this request, and of answers */
    HttpExchange *exchange;
    char *peer;                /* with TLS: the caller's address, once the connector has said it */
    CallerIdentity *certified; /* by a client certificate */
};

/* Each is NULL if the request lacks it. They point into the request. */
typedef struct Headers {
    const char *host, *origin, *authorization, *content_type, *content_length, *encoding;
    const char *session, *version, *method, *name;
} Headers;

struct HttpExchange {
    TAILQ_ENTRY(HttpExchange) entry, waiting_entry;
    Endpoint *endpoint;
    Connection *connection;
    struct evhttp_request *request;
    Headers headers;
    CallerIdentity *identity;
    JsonDoc doc;
    Rpc rpc;
    bool stateless, waiting, wanted, may_stream;

    HttpSession *http_session;
    ReplyChannel channel;
    Buf out; /* lines from the session */
    Timer *flush, *beat;
    unsigned beats;
    bool streaming;
};

struct HttpSession {
    TAILQ_ENTRY(HttpSession) entry;
    Endpoint *endpoint;
    char key[sizeof(Digest)]; /* the session id, or in the stateless era the owner */
    CallerIdentity *identity; /* as it was at the start */
    bool stateless;
    uint64_t asked;        /* the id of our session_ask, until it is answered */
    AgentSession *session; /* NULL before that, and after its end */
    char *ended;           /* why */
    Exchanges exchanges;
    Buf backlog; /* for a GET stream that is not open yet */
    Timer *timer;
    uint64_t used_ms;
};

/* ---- connection.c ---- */

/* For evhttp_set_bevcb(). */
struct bufferevent *connection_accept(struct event_base *base, void *endpoint);
/* The request has arrived in full. NULL if its connection is being dropped. */
Connection *connection_begin_answer(struct evhttp_request *request);
/* From now on, the caller's leaving ends the exchange. */
void connection_watch(Connection *connection);
const char *connection_peer(const Connection *connection);
/* Closes it, from the loop. */
void connection_drop(Connection *connection);
/* Before evhttp_free(). */
void connections_close(Endpoint *endpoint);

/* ---- http_request.c ---- */

/* For evhttp_set_gencb(). */
void request_take(struct evhttp_request *request, void *endpoint);
/* Takes it as far as it can go now. It may be gone afterwards. */
void request_advance(HttpExchange *exchange);

/* ---- exchange.c. Each function that answers also frees the exchange. ---- */

HttpExchange *exchange_new(Connection *connection, struct evhttp_request *request);
void exchange_add_header(HttpExchange *exchange, const char *name, const char *value);
/* `json` may be empty. */
void exchange_answer(HttpExchange *exchange, int status, Str json);
/* Answers with a JSON-RPC error. Returns false. */
bool exchange_refuse(HttpExchange *exchange, int status, int code, const char *format, ...)
    PRINTF(4, 5);
/* Has request_advance() called again after each broker_wake(). */
void exchange_wait(HttpExchange *exchange);
void exchanges_poll(void);
/* Its answer now comes through exchange_output(). */
void exchange_expect(HttpExchange *exchange);
Buf *exchange_output(HttpExchange *exchange);
void exchange_begin_stream(HttpExchange *exchange);
/* Sends what it has, and ends it. Without an answer by then, it gets `problem`, unless NULL. */
void exchange_end(HttpExchange *exchange, const char *problem);
/* Its connection is closing. */
void exchange_abandon(HttpExchange *exchange);

/* ---- guard.c. Each refuses the exchange if it returns false. ---- */

bool guard_headers(HttpExchange *exchange);
bool guard_origin(HttpExchange *exchange);
/* `key` names whose allowance it is. */
bool guard_rate(HttpExchange *exchange, const char *key, size_t per_minute);
/* 0 if there was some left; otherwise the seconds until there is. */
unsigned allowance_spend(Allowance *allowance, size_t per_minute);

/* ---- auth.c ---- */

/* Sets its identity. If not, it was refused, or waits for keys. */
bool auth_identify(HttpExchange *exchange);
bool auth_is_metadata_path(const Listen *listen, const char *path);
void auth_answer_metadata(HttpExchange *exchange);
/* Says in the audit log how the caller who began this run got in. */
void auth_record_run(const HttpExchange *exchange, const char *run);
void auth_take_jwks(Endpoint *endpoint, const Message_jwks *message);
void auth_clear(Issuer *issuer);

/* ---- mirror.c: the stateless era's headers, which repeat parts of the body. Likewise. ---- */

bool mirror_check(HttpExchange *exchange);
bool mirror_check_arguments(HttpExchange *exchange, const Tool *tool);

/* ---- http_session.c ---- */

/* NULL if there is none, or it is another's. */
HttpSession *http_session_find(const HttpExchange *exchange);
/* NULL if its owner has too many in use. */
HttpSession *http_session_new(const HttpExchange *exchange);
void http_session_join(HttpSession *http_session, HttpExchange *exchange);
void http_session_leave(HttpExchange *exchange);
HttpExchange *http_session_find_channel(const HttpSession *http_session, ReplyChannel channel);
/* Answers its calls with `reason`. It is freed later, from the loop. */
void http_session_end(HttpSession *http_session, const char *reason);
void http_sessions_take_admission(const Message_session_admitted *admitted, Bindings *bindings);
void http_sessions_take_refusal(const Message_session_refused *refused);
