/* How to start one server, or any command, for one session. Secrets go no further than this. */
#pragma once

#include "supervisor/daemon/workspace/workspace.h"

struct Launch {
    unsigned references;
    LaunchKind kind;
    char *server;  /* "" for commands */
    char *agent;   /* its name, if it is one */
    char *problem; /* why it is off, or NULL */
    Digest key, identity;
    bool global, sandbox, network;
    bool offline;        /* its "network" is false */
    bool asks_for_hosts; /* a person may allow one that is not listed */
    SandboxSizes sizes;
    mode_t umask; /* a server's; a command has its caller's */
    char *cwd;
    Strings argv, env, read, write;
    Strings folder_grants; /* the saved answers that some of those rest on */
    Strings approved;      /* those of `write` that an earlier try of this command was refused */
    Strings roots, writable, programs;
    Strings remote;                /* a remote server's settings, or the review's headers */
    char *url, *model;             /* the review's */
    Strings hosts, routes, egress; /* as in Expanded */
    Strings proxies;               /* the user's own, for the connector that serves those */
    char *place;                   /* the config's key for `hosts` */
    Strings fingerprints;          /* of its secrets */
    Strings masks;                 /* fingerprints of those that agents must not see */
    Strings variables;             /* what a server was expanded from, for the next reload */
};

/* An empty one, for a Binder to fill. */
Launch *launch_new(LaunchKind kind, const char *name);
/* Sets a server's `key`, once it is filled. */
void launch_name(Launch *launch, const Supervisor *supervisor, const Config *config);
Launch *launch_keep(Launch *launch);
void launch_drop(Launch *launch);
