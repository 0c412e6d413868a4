/* The clients, workspaces and sessions of supervisor.h's tree, which every layer reads. Each is
 * made and freed by the file of its own name in control/ or workspace/. */
#pragma once

#include "protocol/ipc/trace_context.h"
#include "supervisor/daemon/core/supervisor.h"

typedef struct Binder Binder;
typedef struct Gather Gather;
typedef struct HeldRequest HeldRequest;
typedef struct Launch Launch;
typedef struct Place Place;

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
    bool only_approves;            /* the link is in the console's hands */
    char *own_workspace, *own_run; /* `postern run` sees only that run's requests */
    Session *session;
    Agent *agent;  /* the one that it runs */
    Agent *within; /* the one on whose socket it came */
    bool doubted;  /* it came while an agent could reach the control socket */
    Remote *login;
    Gather *gather;
    uint64_t port_request; /* what a run's sandbox knows it by, while it waits for a connection */
    HeldRequest *held;     /* it waits for a change of the config */
    HeldRequest *placing;  /* it waits for `place` */
    Place *place;          /* the folder that its request names */
    bool winds_down;       /* see supervisor/daemon/control/wind_down.h */
    char traceparent[TRACEPARENT_BYTES]; /* from its environment, unread */
    bool awaits_reload;                  /* until every workspace has the new config */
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
    char *folder_path; /* what the kernel called that at first */
    Config *config, *next_config;
    Config *pending_config; /* in force once its sessions' launches are made anew */
    Buf project;            /* its PROJECT_FILE as last read, or empty: see project.h */
    char *project_problem;  /* why only its restrictions hold, or NULL */
    bool project_untrusted; /* there is such a file, and nobody has trusted any version */
    VEC(Binder *) checks;   /* meanwhile, one for each running server */
    VEC(Launch *) checked;  /* and those servers' launches, which they borrow from */
    Timer *settle;
    uint64_t generation; /* counts reloads */
    bool configured;     /* its children know `config` and `ctx` as they are now */

    Child *broker;
    Service reviewer;
    VEC(Connector) connectors;
    TAILQ_HEAD(, Session) sessions;
    size_t caller_sessions; /* those of its listeners */
    TAILQ_HEAD(, Process) processes;
    TAILQ_HEAD(, RunSandbox) run_sandboxes;
    TAILQ_HEAD(, Ticket) tickets;

    Timer *tick;
    unsigned idle_ticks;
    bool jobs_unread; /* see that message */
    char *ending;     /* why, once it takes no more sessions */
};

/* `problem` is "" for an orderly end. The Session is freed after this. */
typedef void SessionEnded(void *context, const char *problem);

/* Its launches are made, and its broker has been told. */
typedef void SessionBound(void *context, const Binder *binder);

struct Session {
    TAILQ_ENTRY(Session) entry;
    Workspace *workspace;
    uint64_t id;
    char *run, *scope;
    bool rejoinable; /* a later session is likely to have the same scope */
    Caller caller;
    bool is_hook; /* its tickets wait for `postern exec`, so it lasts until the broker closes it */
    bool hosted, unattended;
    char *intent; /* redacted; NULL for none */
    Strings environment, agent_rules;
    mode_t umask, server_umask; /* they differ only where a hosted agent has changed its own */
    SessionEnded *ended;
    void *context;

    Binder *binder;
    struct SessionStart *start; /* until it is bound. No broker knows of it before */
    VEC(Launch *) servers;
    Launch *commands;                           /* NULL if it only carries calls */
    Launch *review;                             /* the same */
    Strings own_fingerprints, all_fingerprints; /* of the secrets of no server, and of all */
};

/* Answers its request. Accepts NULL for a client that has gone. */
void client_done(Client *client, bool ok, const char *text);
bool workspace_is_global(const Workspace *workspace);
/* That of a reload which is under way, or else the one in force. */
const Config *workspace_newest_config(const Workspace *workspace);
/* Call when something ends that a new session or a reload waits for. */
void workspace_changed(Workspace *workspace);
/* NULL once the broker has gone. */
Link *workspace_link(const Workspace *workspace);

/* `identity` if it is a service user's, else NULL. */
const Identity *as_service_user(const Supervisor *supervisor, const Identity *identity);
/* Whether the client may learn of this user's processes. */
bool client_sees(const Client *client, const char *user);
