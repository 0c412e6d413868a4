/*
 * What the supervisor keeps for one run's sandbox: its launcher, which holds the run's /tmp, and a
 * SandboxSlot for each sandbox in that launcher. See supervisor/launcher/launcher.h.
 *
 * Commands share a slot while they are allowed the same. So the inspections have one of their own,
 * and after a reload that changes the sandbox, the next command gets a new one. The old slot keeps
 * its jobs, unless it is now too wide.
 *
 * It belongs to the scope that a session's approvals bind to, and outlasts the sessions: for a
 * little while if it is empty, and for timeouts.sandbox if it holds a job or a file. That of
 * `postern run` ends with its agent, and an HTTP caller's with its session.
 */
#pragma once

#include "supervisor/daemon/connectors/egress.h"
#include "supervisor/daemon/workspace/git_remotes.h"

typedef struct SandboxSlot {
    TAILQ_ENTRY(SandboxSlot) entry;
    uint64_t id;
    Digest key; /* of what its commands are allowed */
    bool read_only;
    bool for_script; /* one command with `tools`. No other may reach its socket or trace it */
    bool too_wide;   /* it takes no more commands, and keeps no job */
    Egress *egress;
} SandboxSlot;

struct RunSandbox {
    TAILQ_ENTRY(RunSandbox) entry;
    Workspace *workspace;
    char *scope, *caller;
    Child *launcher;
    TAILQ_HEAD(, SandboxSlot) slots;
    GitRemotes *git;
    uint64_t used_ms;
    uint64_t linger_ms; /* how long it stays when it is empty and no session is connected */
    bool has_files;
    VEC(uint64_t) connecting; /* the clients that wait for a port, by their `port_request` */
    const char *ending;       /* why, once it takes no more commands */
};

/* Starts its launcher ahead of a command, which has its record to wait for. */
void run_sandbox_expect(const Session *session);
/* Gives a process of this session its `run` and `launcher` and, unless it is an agent, its `slot`.
 * `request` says what it is allowed. */
bool run_sandbox_join(Process *process, const Session *session, const Message_launch *request,
                      Error *error);
/* Call when one of its processes has begun, has left others running, or is off the list. `slot` may
 * be NULL. Either may be freed. */
void run_sandbox_changed(RunSandbox *run, SandboxSlot *slot);
/* Stops what runs in it, and then frees it. `reason` is static. */
void run_sandbox_end(RunSandbox *run, const char *reason);
/* The same for the one that this session uses, if there is one. */
void run_sandbox_end_of(const Session *session, const char *reason);

/* Ends those whose time is up. */
void run_sandboxes_expire(Workspace *workspace);
/* Whether one has a process or a file, which an idle exit would lose. */
bool run_sandboxes_hold_something(const Workspace *workspace);
/* Before `next` takes the place of the workspace's config. */
void run_sandboxes_reload(Workspace *workspace, const Config *next);
/* Ends what still has a folder by this grant. */
void run_sandboxes_revoke(Supervisor *supervisor, const char *user, const char *grant_id);
void run_sandboxes_end(Workspace *workspace);

/* Answers the client, at once or when the launcher has. */
void run_sandbox_connect(Client *client, const Message_port_connect *request);
