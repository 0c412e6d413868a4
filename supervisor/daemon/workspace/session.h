/* A connection that a broker serves: an agent's, a command's, or another broker's to a global
 * server. The supervisor hands its descriptors on, and never reads them. */
#pragma once

#include "protocol/ipc/session_verb.h"
#include "supervisor/daemon/workspace/launch.h"

/* `problem` is "" for an orderly end. The Session is freed after this. */
typedef void SessionEnded(void *context, const char *problem);

/* What `postern run` adds to each session of its run. */
typedef struct Hosting {
    bool ci, unattended;
    uint64_t limit_ms;
    mode_t umask;
    const char *intent;
    Strings agent_rules; /* as in `command_submit` */
} Hosting;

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

typedef struct SessionSpec {
    SessionVerb verb;
    const char *run; /* `run` is "" for a new one */
    bool batch;
    List environment;
    mode_t umask;
    const Hosting *hosting;           /* or NULL */
    Launch *proxied;                  /* its one server, in place of the config's */
    int in, out;                      /* owned by session_open() */
    const Message_session_ask *asked; /* for an HTTP caller, in place of those */
    SessionEnded *ended;
    void *context;
} SessionSpec;

Session *session_open(Workspace *workspace, const SessionSpec *spec);
Session *session_find(const Workspace *workspace, uint64_t id);
/* The launch with this key that one of its sessions is bound to, or NULL. */
Launch *sessions_find_launch(const Workspace *workspace, const char *key);
/* Its owner has gone: tells the broker, and frees it without calling `ended`. A hook's is freed
 * only once the broker has let go. Accepts NULL. */
void session_close(Session *session);
/* Calls `ended`, and frees it. */
void session_end(Session *session, const char *problem);
void session_take_closed(Workspace *workspace, const Message_session_closed *closed);

/* The two halves of a reload. The broker is configured between them. */
void session_bind(Session *session);
void session_send_rebind(const Session *session);
