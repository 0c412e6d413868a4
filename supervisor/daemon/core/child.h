/* Forking, watching and reaping children. Each starts as protocol/confine/confine.h says. */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

typedef struct ChildHandler {
    /* As a LinkHandler's. `ready` never gets here. NULL for a child that may say nothing else. */
    bool (*message)(void *context, Message *message);
    /* Once the process is reaped and all that it said is read. The Child is freed after this. */
    void (*ended)(void *context, Child *child);
    void *context;
} ChildHandler;

/* The role decides the account, so that no caller can leave a child at uid 0 by omission. */
typedef struct ChildSpec {
    Role role;
    const Workspace
        *acts_for; /* a reviewer or launcher has its account, and its service user's groups */
    const Identity *service_user; /* a resolver is this user, or else the supervisor's own */
    const char *folder;
    const WorkspaceContext *ctx; /* whose it is; NULL for the supervisor's own */
    bool quiet;                  /* its start and a clean exit are not recorded */
    ChildHandler handler;
} ChildSpec;

struct Child {
    TAILQ_ENTRY(Child) entry;
    Supervisor *supervisor;
    Role role;
    pid_t pid;
    uid_t uid;
    Link *link; /* NULL once closed */
    uint64_t origin, started_ms;
    char *user, *workspace;
    ChildHandler handler;
    Timer *deadline;
    bool quiet, ready, leaving, released, reaped;
    bool draining; /* it waits only for auditd, so supervisor/daemon/control/drain.h decides for how
                      long */
    bool reaches_control; /* its sandbox may not keep it from the control socket */
    int status;           /* the exit code, or 128 and the signal */
    int signal;           /* the one that killed it, or 0 */
    char *fault;          /* why it was killed */
};

/* Messages may be queued at once. All but a launcher must say `ready` in time. */
Child *child_start(Supervisor *supervisor, const ChildSpec *spec, Error *error);
/* NULL for a NULL child, which link_send() accepts. */
Link *child_link(const Child *child);
void child_kill(Child *child, const char *fault);
/* It was told to exit, and is killed unless it does so soon. */
void child_expect_exit(Child *child);
/* The same, and its handler hears no more. Sets *child to NULL, and accepts a NULL one. */
void child_release(Child **child);
/* The same for a child that exits when its link closes. */
void child_dismiss(Child **child);
/* Kills and frees it, unrecorded. Nothing waits for its end, which a hung mount can put off.
 * Accepts NULL. */
void child_abandon(Child *child);
bool child_writes_records(const Child *child);
/* How it ended, as in "the broker was killed by signal 9". */
char *child_fate(const Child *child);
void children_reap(Supervisor *supervisor);

/* A random number by which auditd tells a sender from all others. */
uint64_t origin_new(void);
/* Runs the service's timer: at once the first time, then later after each early death. */
void service_restart_later(Service *service);
