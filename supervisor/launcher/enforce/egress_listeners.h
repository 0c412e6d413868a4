/* The listeners through which a sandbox reaches its connector: see protocol/ipc/table.def. */
#pragma once

#include "supervisor/launcher/plan/account.h"

/* On the loopback of a sandbox that asks for hosts. */
#define EGRESS_NAME_SERVER "127.0.0.53"

/* Where they are. A zeroed one has none. */
typedef struct EgressListeners {
    VEC(uint16_t) ports; /* of the proxy and the routes */
    unsigned open_proxy; /* its port, if it listens on every address of the sandbox's loopback */
    Strings env;         /* tells the program; it overrides the launch's */
} EgressListeners;

/* Hands a listener on, and leaves it open. */
typedef bool EgressListenerOpened(const char *target, int listener);

/* In the init process, while it has its capabilities. With `own_network`, a listed host also gets
 * an egress listener for plain TCP. */
bool egress_listeners_open(EgressListeners *listeners, const LaunchSpec *launch, bool own_network,
                           EgressListenerOpened *opened, Error *error);
/* Adds the variables that give one command its own address for the proxy, if it has one. */
void egress_listeners_name_proxy(const EgressListeners *listeners, const LaunchSpec *launch,
                                 Strings *env);
/* An /etc/hosts that leads each listed name to its egress listener. */
void egress_listeners_put_names(const LaunchSpec *launch, Buf *out);
/* Whether the launch needs egress listeners, and has no network besides. */
bool egress_is_proxied(const LaunchSpec *launch);
