/* The clients, workspaces and sessions of supervisor.h's tree, which every layer reads. Each is
 * made and freed by the file of its own name in control/ or workspace/. */
#pragma once

#include "protocol/config/expand.h"
#include "supervisor/daemon/core/supervisor.h"

typedef struct Gather Gather;
typedef struct HeldRequest HeldRequest;
typedef struct Launch Launch;

struct Client {
    TAILQ_ENTRY(Client) entry;
    Supervisor *supervisor;
    Link *link;
    Identity identity;
    char *user;
    char *store_user;       /* whose saved state it has opened */
    int store_end;          /* a copy of its end of that link */
    char *version, *config; /* NULL before its hello */
    bool awaits_done, awaits_keys, awaits_exit, watching, has_store;
    bool only_approves; /* the link is in the console's hands */
    Session *session;
    Agent *agent;  /* the one that it runs */
    Agent *within; /* the one on whose socket it came */
    bool doubted;  /* it came while an agent could reach the control socket */
    Remote *login;
    Gather *gather;
    HeldRequest *held; /* it waits for a change of the config */
};

typedef struct Connector {
    Digest name;
    Child *child;
} Connector;

struct Workspace {
    TAILQ_ENTRY(Workspace) entry;
    Supervisor *supervisor;
    Account account;   /* of its reviewer, servers and commands */
    Identity identity; /* its user. A service user has a workspace for each set of groups */
    const Identity *service_user; /* the same if that is a service user, else NULL */
    int folder;                   /* held, so that a new folder of the same name is told apart */
    WorkspaceContext ctx;
    Config *config, *next_config;
    uint64_t generation; /* counts reloads */
    bool configured;     /* its children know `config` and `ctx` as they are now */

    Child *broker;
    Service reviewer;
    VEC(Connector) connectors;
    TAILQ_HEAD(, Session) sessions;
    size_t caller_sessions; /* those of its listeners */
    TAILQ_HEAD(, Process) processes;
    TAILQ_HEAD(, Ticket) tickets;

    Timer *tick;
    unsigned idle_ticks;
    bool jobs_unread; /* see that message */
    char *ending;     /* why, once it takes no more sessions */
};

/* `problem` is "" for an orderly end. The Session is freed after this. */
typedef void SessionEnded(void *context, const char *problem);

struct Session {
    TAILQ_ENTRY(Session) entry;
    Workspace *workspace;
    uint64_t id;
    char *run, *scope;
    Caller caller;
    bool is_hook; /* its tickets wait for `postern exec`, so it lasts until the broker closes it */
    bool hosted, unattended;
    char *intent; /* redacted; NULL for none */
    Strings environment, agent_rules;
    mode_t umask, server_umask; /* they differ only where a hosted agent has changed its own */
    SessionEnded *ended;
    void *context;

    VEC(Launch *) servers;
    Launch *commands; /* NULL if it only carries calls */
    Expanded review;
    char *review_problem;
    Strings own_fingerprints, all_fingerprints; /* of the secrets of no server, and of all */
};

/* Answers its request. Accepts NULL for a client that has gone. */
void client_done(Client *client, bool ok, const char *text);
bool workspace_is_global(const Workspace *workspace);
/* NULL once the broker has gone. */
Link *workspace_link(const Workspace *workspace);

/* `identity` if it is a service user's, else NULL. */
const Identity *as_service_user(const Supervisor *supervisor, const Identity *identity);
/* Whether the client may learn of this user's processes. */
bool client_sees(const Client *client, const char *user);
