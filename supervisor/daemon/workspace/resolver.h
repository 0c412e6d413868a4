/*
 * Resolvers: the children that touch users' files in the supervisor's place.
 *
 * Any call on a path can hang, and what is in a user's file is foreign. So opening a workspace, and
 * filling in the config's entries, are jobs for postern-resolver, which has the user's account for
 * good and can only read. A resolver does one job at a time. A job that passes its time limit
 * fails, and its resolver is killed and forgotten, so not even a stop waits for it. One that has
 * finished stays for a few seconds, for the next job of the same user in the same folder.
 *
 * A service user's job gets two. The user's is given only what the user's own programs would get.
 * The trusted one stays root's, fills in what goes to connectors, and asks the user's for each file
 * that is not the administrator's. Elsewhere one process is both.
 */
#pragma once

#include "supervisor/daemon/core/state.h"

#define RESOLVER_JOB_SECONDS 10

typedef struct ResolverKind {
    /* Sends the requests, and returns how many answers they will have. */
    size_t (*ask)(ResolverJob *job, Link *user, Link *trusted);
    /* False for a fault. The resolver may be under a user's control. */
    bool (*take)(ResolverJob *job, Message *answer);
    /* From the loop. `problem` is NULL if all was answered. It may free the job. */
    void (*done)(ResolverJob *job, const char *problem);
} ResolverKind;

/* The first member of its owner's struct. The owner sets the first four. */
struct ResolverJob {
    const ResolverKind *kind;
    Supervisor *supervisor;
    const Identity *service_user; /* or NULL */
    const char *folder;

    TAILQ_ENTRY(ResolverJob) entry;
    Resolver *resolver; /* NULL while it waits for one */
    Timer *deadline;    /* NULL unless it is under way */
    size_t awaited;
    char *failure;
};

/* Starts it, or starts it again. */
void resolver_submit(ResolverJob *job);
/* `done` is not called. Accepts a job that is not under way. */
void resolver_cancel(ResolverJob *job);
/* Kills them all. Their jobs are left to their owners, or to the time limit. */
void resolvers_stop(Supervisor *supervisor);

/* The files in which this user's resolvers have found text, for `resolve_begin`. */
List resolver_files_with_text(Supervisor *supervisor, const Identity *service_user);

/* For the owner's own settings, which are read where the config itself is: on the loop. Sends
 * `resolve_audit`, and gives each answer to `take`, up to the `audit_resolved`. */
bool resolver_ask_audit(Supervisor *supervisor, const Message *request,
                        bool (*take)(void *context, const Message *answer), void *context,
                        Error *error);
