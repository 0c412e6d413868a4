/* A connection that a broker serves: an agent's, a command's, or another broker's to a global
 * server. The supervisor hands its descriptors on, and never reads them. */
#pragma once

#include "protocol/ipc/session_verb.h"
#include "supervisor/daemon/workspace/launch.h"

/* What `postern run` adds to each session of its run. */
typedef struct Hosting {
    bool ci, unattended;
    uint64_t limit_ms;
    mode_t umask;
    const char *intent;
    Strings agent_rules; /* as in `command_submit` */
} Hosting;

typedef struct SessionSpec {
    SessionVerb verb;
    const char *run; /* `run` is "" for a new one */
    bool batch;
    List environment;
    const char *traceparent; /* NULL, or it lasts as long as `context` */
    mode_t umask;
    const Hosting *hosting;           /* or NULL */
    Launch *proxied;                  /* its one server, in place of the config's */
    int in, out;                      /* owned by session_open() */
    const Message_session_ask *asked; /* for an HTTP caller, in place of those */
    const Message_agent_start *agent; /* for that agent's launch too. It lasts until `bound` */
    const char
        *only; /* for this server's launch alone. No broker hears of it, and `bound` closes it */
    SessionBound *bound; /* optional */
    SessionEnded *ended;
    void *context;
} SessionSpec;

/* Its broker is told once its launches are made, which is later, but for a `proxied` one. */
Session *session_open(Workspace *workspace, const SessionSpec *spec);
/* For one that still has its `start`, once its Binder has finished. It may be freed. */
void session_settle(Session *session);
/* Asks for its orderly end. */
void session_detach(Session *session);
/* Only one that its broker knows of. */
Session *session_find(const Workspace *workspace, uint64_t id);
/* The launch with this key that one of its sessions is bound to, or NULL. */
Launch *sessions_find_launch(const Workspace *workspace, const char *key);
/* Its owner has gone: tells the broker, and frees it without calling `ended`. A hook's is freed
 * only once the broker has let go. Accepts NULL. */
void session_close(Session *session);
/* Calls `ended`, and frees it. */
void session_end(Session *session, const char *problem);
void session_take_closed(Workspace *workspace, const Message_session_closed *closed);

/* The two halves of a reload, once its Binder has finished. The broker is configured between them.
 */
void session_bind(Session *session);
void session_send_rebind(const Session *session);
