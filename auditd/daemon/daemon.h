/* auditd as the supervisor's child: when to commit, and what happens when that fails. */
#pragma once

#include "auditd/daemon/forward/outlet.h"
#include "auditd/store/files.h"
#include "auditd/store/health.h"
#include "protocol/base/clock.h"
#include "protocol/ipc/link.h"

typedef struct Daemon {
    Link *supervisor;
    WriteQueue write_queue;
    TAILQ_HEAD(, Sender) senders;
    Outlets outlets;
    StoreFiles files;
    Timer *commit, *sweep, *prune, *index, *look, *settle, *rest, *beat;
    const char *folder;    /* the store's, as others know it */
    uint64_t heartbeat_ms; /* 0 while there is no collector */
    uint64_t supervisor_origin;
    bool tried;        /* a commit has shown whether the store works, so its health is known */
    bool mark_is_safe; /* gap.h's mark is in audit.db itself, and outlasts a lost journal */
    bool troubled;     /* the last commit failed, and `trouble` says why */
    Error trouble;
    bool recovery_due; /* as soon as the dead senders' links are read to their end */
    bool finishing;
    bool complete; /* the supervisor has said that every record was confirmed */
} Daemon;

/* In the store's folder, confined. Returns the exit status once the supervisor has gone. */
int daemon_run(const char *folder);

/* These are for the senders. While there is trouble, commits keep to their own slow pace. */
void daemon_commit_now(Daemon *daemon);
/* Urgent means once the loop has served what is ready, so that others share the commit. */
void daemon_commit_soon(Daemon *daemon, bool urgent);
void daemon_link_closed(Daemon *daemon);
