/*
 * OAuth 2.1, as MCP's clients use it.
 *
 *   saved_login.c  what a login left behind, which the supervisor keeps
 *   challenge.c    what a server asks for
 *   issuer.c       which names stand for one authorization server
 *   discovery.c    from a challenge to the authorization server
 *   redeem.c       requests to the token endpoint
 *   token.c        keeping a token that works, while calls go on
 *   login.c        getting one with a person's help
 */
#pragma once

#include "broker/connector/core/server.h"
#include "broker/mcp/failure.h"

#define OAUTH_MAX_BYTES (256 * KIB)
#define OAUTH_MAX_VALUE_BYTES (16 * KIB)

/* ---- saved_login.c ---- */

/* Each may be NULL. All after `issuer` come from that issuer, and are sent to no other. */
typedef struct SavedLogin {
    char *wanted_scope, *metadata_url; /* from the server's challenges since the last login */
    char *issuer, *token_endpoint, *resource;
    char *client_id, *client_secret, *auth_method;
    char *scope; /* as it was asked for */
    char *access_token, *refresh_token;
    uint64_t stale_at_ms; /* since 1970, or 0 */
} SavedLogin;

extern SavedLogin saved_login;

/* Anything but a saved login of this version is none. */
void saved_login_load(Str saved);
/* Copies `value` into a field. */
void saved_login_set(char **field, const char *value);
/* Forgets all that another issuer gave. Fails if the config's client belongs to another. */
bool saved_login_bind(const char *issuer, Error *error);
/* Waits until no other connector holds the saved login, and gives it to `lent`. */
void saved_login_borrow(void (*lent)(Str saved));
bool saved_login_take_lent(Str saved);
void saved_login_return(bool save);

/* ---- challenge.c ---- */

/* A parameter of the Bearer challenge in WWW-Authenticate, or NULL. */
char *challenge_parameter(const char *header, const char *name);
/* Adds the scopes in `more` that *scope lacks, up to a bound. Tells whether there were any. */
bool scope_add(char **scope, const char *more);

/* ---- issuer.c ---- */

typedef enum IssuerClaim {
    ISSUER_BELIEVED,   /* the same issuer, or the host itself speaks of its tenant */
    ISSUER_TO_CONFIRM, /* on the same host, where one tenant may pose as another */
    ISSUER_FOREIGN,
} IssuerClaim;

/* A last slash does not count, since both spellings have their metadata at one address. */
bool issuer_is_same(const char *a, const char *b);
/* The server `listed` an issuer, whose `metadata` came from the address `source`. */
IssuerClaim issuer_judge(const char *listed, const Json *metadata, const char *source);
/* Whether the named issuer's `own` metadata has codes and secrets go to the same places. */
bool issuer_confirms(const Json *own, const Json *metadata);

/* ---- discovery.c ---- */

typedef struct Discovery {
    const char *issuer; /* as its metadata spells it */
    const char *resource;
    const Json *protected, *metadata; /* the server's, which may be NULL, and the issuer's */
} Discovery;

/* One at a time. `done` gets a `problem`, or else what lasts until the next discovery. */
void discovery_start(void (*done)(const Discovery *found, const char *problem));
/* The endpoint under this key of the metadata, if credentials may go there. */
char *discovery_endpoint(const Discovery *found, const char *key, Error *error);
bool discovery_lists(const Discovery *found, const char *key, const char *item);
/* Binds the saved login to the issuer, and sets its endpoint, resource and scope. */
bool discovery_adopt(const Discovery *found, Error *error);
/* How a client with a secret, or without, best proves itself there. */
const char *discovery_auth_method(const Discovery *found, bool has_secret);

/* ---- redeem.c ---- */

/* A request that carries none of the server's headers. `done` may be called before this returns. */
void oauth_send(HttpAsk ask);
/* Names the server that a token is for, unless the config says not to. */
void oauth_add_resource(Buf *form);
/* If the issuer's refusal is about that, adds which setting helps. */
void oauth_advise_on_resource(Error *refusal);
/* Posts the form with the client's credentials, and puts the tokens into the saved login. `problem`
 * is NULL if that worked. */
void redeem(Buf *form, void (*done)(const HttpAnswer *answer, const char *problem));
/* The same for a client that needs no person. */
void redeem_client_credentials(void (*done)(const HttpAnswer *answer, const char *problem));
/* Whether the issuer itself said no, so that the same request is of no use again. */
bool redeem_is_refused(const HttpAnswer *answer);

/* ---- token.c ---- */

/* `renewed` is called at the end of each renewal, with a `problem` if it brought no new token. */
void token_watch(void (*renewed)(const char *problem, FailureKind kind, uint64_t retry_after));
/* False while it is being renewed, which this starts if it has expired. */
bool token_is_ready(void);
bool token_is_renewing(void);
/* Returns a number for the token, which changes with it. */
uint64_t token_add_header(Strings *headers);
bool token_is_challenged(const HttpAnswer *answer);
/* Whether a request that was challenged should wait for a new token. Many wait for one renewal. */
bool token_renew(const HttpAnswer *answer, uint64_t sent_with, unsigned tries, Error *error);

/* ---- login.c ---- */

void login_open(Message_remote_login *message);
