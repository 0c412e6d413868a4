/* One entry of "listen": an HTTP endpoint for one workspace. */
#pragma once

#include "protocol/config/config.h"
#include "protocol/config/hosts.h"
#include "protocol/config/keys.h"

#define MAX_LISTENERS 64
#define LISTEN_PATH "/mcp"

typedef enum Auth {
    AUTH_NONE = 1 << 0,
    AUTH_TOKEN = 1 << 1,
    AUTH_JWT = 1 << 2,
    AUTH_CERTIFICATE = 1 << 3,
} Auth;

/* A text that the entry lacks is NULL. So are the paths and `jwks`, in a child. */
typedef struct Listen {
    char *address, *workspace, *user, *url;
    Address bind_to;
    bool loopback, tls;
    unsigned auth; /* a set of Auth */
    Strings hosts, origins;
    char *cert, *key, *client_ca; /* files */
    char *issuer, *audience, *jwks, *user_claim, *roles_claim, *groups_claim;
    Strings scopes, request_scopes; /* what a token must hold, and what clients ask for to get it */
    size_t connections, sessions, requests_per_minute, header_bytes;
    uint64_t request_ms, heartbeat_ms, idle_ms;
} Listen;

extern const Key listen_layout;
/* In the order of Auth's bits. */
extern const char *const auth_words[];

/* The set of Auth that a checked "auth", or NULL, stands for. */
unsigned auth_read(const Json *value);
/* HOST:PORT, where HOST is as for address_read_host(). */
bool address_read(Address *address, const char *text);

/* `entry` has passed listen_layout. */
void listen_init(Listen *listen, const Json *entry);
void listen_clear(Listen *listen);
DEFINE_SCOPED(Listen, listen_clear)

/* An IPv4 address, an IPv6 address in brackets, or localhost. */
bool address_read_host(Address *address, const char *text);
/* The HOST of HOST[:PORT], in lower case. NULL if it has another form. */
char *authority_host(Str authority);
/* The HOST[:PORT] of an http or https URL. Empty for any other text. */
Str url_authority(const char *url);
