/* The servers that this broker has, by key, and how long each stays. */
#pragma once

#include "broker/daemon/upstream/upstream.h"

/* What a server's name means for one connection: variables differ between agents. */
typedef struct Binding {
    char *server;
    Upstream *upstream; /* NULL with a problem */
    char *problem;
    Era era; /* of the connection's agent */
} Binding;

typedef VEC(Binding) Bindings;

void bindings_add(Bindings *bindings, const Message_binding *message);
Bindings bindings_copy(const Bindings *bindings);
void bindings_clear(Bindings *bindings);
/* Takes `next`, and retires the servers that only the old bindings used. */
void bindings_replace(Bindings *bindings, Bindings *next);
/* Moves each binding to a process that speaks this era, where its server has both. What a server
 * has is learnt as it starts, so call this again after a broker_wake(). */
void bindings_follow_era(Bindings *bindings, Era era);
const Binding *bindings_find(const Bindings *bindings, const char *server);

typedef TAILQ_HEAD(Pool, Upstream) Pool;
extern Pool pool;

/* Why the last connection that named this server found it off, or NULL. */
const char *pool_why_off(const char *server);

/* A call keeps its server from being stopped or freed. */
Upstream *pool_hold(Upstream *upstream);
void pool_release(Upstream *upstream);
/* After a reload: retires the servers that the config no longer has. */
void pool_configure(void);

/* For upstream.c. */
void pool_note_use(Upstream *upstream);
void pool_review(Upstream *upstream);
void pool_reclaim(Upstream *upstream);
