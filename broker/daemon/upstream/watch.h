/* A subscription to one resource of a server, in either era. It keeps that server running. */
#pragma once

#include "broker/daemon/upstream/upstream.h"

struct Watch {
    TAILQ_ENTRY(Watch) entry;
    Upstream *upstream;
    char *uri;
    Subscription *listen; /* in the stateless era */
    /* May not free any watch. */
    void (*updated)(void *context, const Json *params);
    void *context;
};

Watch *watch_new(Upstream *upstream, const char *uri, void (*updated)(void *, const Json *),
                 void *context);
void watch_free(Watch *watch);
/* A new process has started. */
void watches_renew(Upstream *upstream);
void watches_take_update(Upstream *upstream, const Json *params);
