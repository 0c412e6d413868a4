/* A connector that serves one sandbox's egress listeners: see docs/guides/network.md. */
#pragma once

#include "broker/connector/core/connector.h"
#include "protocol/config/hosts.h"

typedef struct CredentialRoute {
    Url url;
    const char *header; /* as "Name: value" */
    const char *key;    /* its end, or NULL if that is too short to look for */
    uint16_t port;      /* of its egress listener */
    bool shared; /* others can reach the egress listener, so a path must start with the token */
} CredentialRoute;

typedef struct EgressProxy {
    Link *supervisor;
    HttpClient *client;
    Strings hosts, settings, env;
    bool asks_for_hosts;
    Strings registries; /* that are not listed: see offer_entry() */
    Strings caps;       /* see host_caps_allow() */
    char *place, *token;
    VEC(CredentialRoute) routes;
} EgressProxy;

extern EgressProxy egress;

void egress_open(Link *supervisor, const Message_egress_open *message);
/* False for a fault. */
bool egress_add_listener(Message_egress_listener *message);
/* Sends the last decisions, and exits. */
_Noreturn void egress_close(void);
/* The address at which a program reached an egress listener. */
Host egress_reached_at(int inside);
/* Makes room for another. */
void egress_connection_ended(void);

/* proxy_conn.c: a connection, from its accept until it is pumped. With neither a `route` nor a
 * `host`, it came to the proxy. */
void proxy_conn_start(int inside, const CredentialRoute *route, const Host *host);
/* Records those that are still being dialled. */
void proxy_conns_abandon(void);
