/*
 * Makes a session's Launches from the config, with a resolver's help.
 *
 * The supervisor takes from the config itself which launches there are, whether each is sandboxed,
 * its network and host list, and whether it is remote or global. The answers fill in the rest, and
 * are held to what the config asked for: no more granted paths than it names, and a registry's host
 * only where it allows registries.
 */
#pragma once

#include "supervisor/daemon/workspace/launch.h"
#include "supervisor/daemon/workspace/resolver.h"

/* All is borrowed, and must outlast the Binder. */
typedef struct BinderQuery {
    List environment;
    mode_t umask;
    const char *only;                 /* a server, for its launch alone; or NULL */
    const Message_agent_start *agent; /* for an agent's launch as well; or NULL */
} BinderQuery;

typedef struct BinderSlot BinderSlot;

struct Binder {
    ResolverJob job;
    Workspace *workspace;
    BinderQuery query;
    VEC(BinderSlot) slots;
    size_t next_program, next_connector;
    /* Once it is no longer busy. With a `problem`, each launch is off for that reason. */
    VEC(Launch *) launches;
    char *problem;
};

/* Starts it. Its end is told by workspace_changed(). */
Binder *binder_new(Workspace *workspace, const BinderQuery *query);
/* Starts it over, with the workspace's newest config. */
void binder_restart(Binder *binder);
bool binder_is_busy(const Binder *binder);
void binder_free(Binder *binder);
