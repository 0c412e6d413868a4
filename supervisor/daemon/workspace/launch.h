/* How to start one server, or any command, for one session. Secrets go no further than this. */
#pragma once

#include "protocol/config/expand.h"
#include "supervisor/daemon/workspace/workspace.h"

struct Launch {
    unsigned references;
    char *server;  /* "" for commands */
    char *agent;   /* its name, if it is one */
    char *problem; /* why it is off, or NULL */
    Digest key, identity;
    bool global, sandbox, network;
    SandboxSizes sizes;
    mode_t umask; /* a server's; a command has its caller's */
    char *cwd;
    Strings argv, env, read, write;
    Strings roots, writable, programs;
    Strings remote;                /* a remote server's settings, in place of `argv` */
    Strings hosts, routes, egress; /* as in Expanded */
    Strings proxies;               /* the user's own, for the connector that serves those */
    char *place;                   /* the config's key for `hosts` */
    Strings fingerprints;          /* of its secrets */
    Strings masks;                 /* fingerprints of those that agents must not see */
    Strings variables;             /* what a server was expanded from, for the next reload */
};

Launch *launch_for_server(const Workspace *workspace, const ServerConfig *server, List environment,
                          mode_t mask);
Launch *launch_for_commands(const Workspace *workspace, List environment);
Launch *launch_for_agent(const Workspace *workspace, const char *name, List environment);
Launch *launch_keep(Launch *launch);
void launch_drop(Launch *launch);

/* Adds the proxy, certificate and registry settings in `environment`. Without `logins`, one whose
 * URL holds a user or password is left out. */
void environment_add_network(Strings *out, List environment, bool logins);
void fingerprints_add(Strings *fingerprints, List secrets);
