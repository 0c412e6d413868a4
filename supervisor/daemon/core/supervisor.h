/*
 * The supervisor: the config, and everything that lives under it.
 *
 *   Supervisor ─┬─ Client      a command on a socket; that of `postern run` has an Agent
 *               ├─ Workspace ─┬─ Session   an agent's connection, with its Launches
 *               │             ├─ Process   a running server or command
 *               │             └─ Ticket    a command's verdict
 *               ├─ Listener    a bound socket, which a workspace's broker serves
 *               ├─ Approval    a request for a person's decision
 *               ├─ Remote      a remote server's connector, and its turn at the saved login
 *               ├─ Forwarder   a collector of the audit log, and its connector
 *               ├─ Resolver    a child that reads users' files, and its ResolverJob
 *               └─ Child       every process that it forked
 */
#pragma once

#include "protocol/base/clock.h"
#include "protocol/base/identity.h"
#include "protocol/config/audit.h"
#include "protocol/ipc/control.h"
#include "protocol/ipc/store.h"
#include "protocol/json/splice.h"

#include <sys/types.h>

typedef struct Agent Agent;
typedef struct Approval Approval;
typedef struct Child Child;
typedef struct Client Client;
typedef struct Forwarder Forwarder;
typedef struct Listener Listener;
typedef TAILQ_HEAD(, Listener) Listeners;
typedef struct Process Process;
typedef struct Reload Reload;
typedef struct Remote Remote;
typedef struct Resolver Resolver;
typedef struct ResolverJob ResolverJob;
typedef struct Session Session;
typedef struct Ticket Ticket;
typedef struct Workspace Workspace;

typedef struct Account {
    uid_t uid;
    gid_t gid;
} Account;

#define NOBODY 65534
#define NO_GROUP ((gid_t)-1)

/* The roles' accounts and, for the system service, its groups and its limits for one user. */
typedef struct Multiuser {
    Account broker, connector, auditd;
    gid_t users, approvers, auditors;
    size_t connections, workspaces, processes;
} Multiuser;

/* A child that is started again when it ends. */
typedef struct Service {
    Child *child; /* NULL while it is down */
    Timer *restart;
    unsigned failures;
} Service;

typedef enum Phase {
    PHASE_SERVING,
    PHASE_ENDING_WORKSPACES,
    PHASE_FLUSHING,
    PHASE_ENDING_AUDITD,
} Phase;

/* What the supervisor knows of the store. See supervisor/daemon/control/auditd.h. */
typedef struct AuditdState {
    Health health;     /* auditd's last word; zeroed before its first */
    bool has_recorded; /* so calls may have been answered */
    ino_t folder;      /* the one that auditd was started in */
    bool reopening;    /* auditd ends because its files were lost */
    Error loss;        /* which files, until a log says so */
    unsigned last_starts;
} AuditdState;

/* A stop's wait for records. See supervisor/daemon/control/drain.h. */
typedef struct Drain {
    uint64_t began_ms, progress_ms, told_ms;
    bool unasked; /* an idle exit, which no person waits for */
    bool orphaned, replaced_auditd, given_up;
    Error loss; /* "" if the stop has lost nothing */
} Drain;

/* See supervisor/daemon/control/guardrails.h. */
typedef struct GuardrailsState {
    Timer *timer;
    Digest stamp; /* of the files, when they were last read */
    uint64_t read_ms;
    Error problem; /* why those on disk are not in force, or "" */
    bool barred;
} GuardrailsState;

typedef struct UserFiles {
    uid_t uid;
    Strings paths;
} UserFiles;

typedef struct Supervisor {
    char *state_dir, *config_path, *home, *user;
    char *config_name; /* config_path as it was given, links and all; NULL once another is taken */
    bool config_optional, on_demand;
    bool system;         /* it serves every user: see multiuser.h */
    bool config_claimed; /* a session has used it, so no other config may take its place */
    ConfigFile *file;
    Config *config; /* the top level */
    Reload *reload; /* the change that is under way, if any */
    Digest refusal; /* of why the last change was refused */
    GuardrailsState guardrails;
    Multiuser multiuser;
    char salt[33];
    int lock;     /* on the state folder */
    int log_pipe; /* the children's stderr */
    Strings losses;
    char *missing_protection; /* from kernel_check_finish() */

    Service auditd;
    char *store_problem; /* read it with audit_problem() */
    AuditdState log;
    AuditSettings audit;
    Store *store;
    uint64_t origin;
    StoreWait *keys_read;

    Phase phase;
    Drain drain;
    Timer *settle, *deadline, *orphan_look;
    uint64_t serial;       /* the last id given to a session, a review or a gather */
    uint64_t grants_saved; /* since it started */
    TAILQ_HEAD(, Client) clients;
    TAILQ_HEAD(, Workspace) workspaces;
    TAILQ_HEAD(, Approval) approvals;
    TAILQ_HEAD(, Remote) remotes;
    TAILQ_HEAD(, Forwarder) forwarders;
    TAILQ_HEAD(, Child) children;
    TAILQ_HEAD(, Resolver) resolvers;
    TAILQ_HEAD(, ResolverJob) resolver_jobs;
    Timer *resolver_turn;
    VEC(UserFiles) files_with_text;
    Listeners listeners, next_listeners;
} Supervisor;

/* First of all. It can then have children. */
void supervisor_init(Supervisor *supervisor);
/* Takes the config and starts auditd. The paths, `file`, the flags and `log_pipe` are set. */
bool supervisor_start(Supervisor *supervisor, Error *error);
/* Ends everything in order, and then the loop. */
void supervisor_stop(Supervisor *supervisor);
/* Whether it started on demand, and only waits to exit. */
bool supervisor_is_idle(const Supervisor *supervisor);
/* Call when anything begins or ends that an idle exit or a stop waits for. */
void supervisor_changed(Supervisor *supervisor);

/* Adds to the missing protections that `status` names. */
void supervisor_note_loss(Supervisor *supervisor, const char *loss);

/* The account's name, or else its number. */
char *account_name(uid_t uid);
