/*
 * One user's broker and reviewer for one folder. The workspace "" has the broker of that user's
 * global servers, and no reviewer. A workspace ends with its broker.
 */
#pragma once

#include "protocol/base/digest.h"
#include "supervisor/daemon/core/supervisor.h"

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
    char *ending; /* why, once it takes no more sessions */
};

/* Finds or starts it. Its children wait for workspace_configure(). */
Workspace *workspace_get_as(Supervisor *supervisor, const Identity *identity, const char *path,
                            Error *error);
/* For a user who has not connected, with the groups that the account database lists. */
Workspace *workspace_get(Supervisor *supervisor, uid_t uid, const char *path, Error *error);
/* Brings the children up to date. Call it before anything else is sent to a new broker. */
void workspace_configure(Workspace *workspace);
/* Owns `config`. */
void workspace_reload(Workspace *workspace, Config *config);
/* Lets the broker finish. The workspace is freed once its children have gone. */
void workspace_end(Workspace *workspace, const char *reason);
/* One whose broker has gone lasts until its last server or command has ended. */
void workspace_note_process_ended(Workspace *workspace);

bool workspace_is_global(const Workspace *workspace);
/* NULL once the broker has gone. */
Link *workspace_link(const Workspace *workspace);
