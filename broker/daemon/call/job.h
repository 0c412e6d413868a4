/*
 * A job is a command's process tree and its three streams, from the start of the command until the
 * last of its processes has gone.
 *
 * Every command has one. While a call follows the job, the call gets the output and the end. A call
 * lets go at once if it asked for `background`, and otherwise when the command's own process ends.
 * Whatever still runs then is on its own: its output goes to a bounded buffer, `manage_job` reaches
 * it by its id, and its end gets a record. An ended job stays for a while, so that it can be read.
 *
 * A job belongs to a scope, which is a run, or all unnamed commands of a workspace. That is what a
 * sandbox belongs to as well. It points to no session and no Run, since it outlives both.
 */
#pragma once

#include "broker/daemon/call/job_input.h"
#include "broker/daemon/call/job_output.h"
#include "broker/daemon/call/refusals.h"
#include "broker/daemon/core/hints.h"
#include "broker/daemon/session/session.h"

/* It only moves down this list, and may skip steps. */
typedef enum JobState {
    JOB_STARTING,
    JOB_RUNNING,
    JOB_LEFT_RUNNING, /* the command has ended, and others of its processes have not */
    JOB_ENDED,
} JobState;

typedef struct JobId {
    char text[sizeof("job-0123456789")];
} JobId;

/* Of the call that follows a job. Either callback may let go of it. */
typedef struct JobFollower {
    void (*started)(void *context);
    void (*ended)(void *context, const Message_process_ended *ended);
    void *context;
} JobFollower;

typedef struct Job {
    TAILQ_ENTRY(Job) entry;
    JobId id;
    JobState state;
    PendingIpc ipc; /* its id is the process */
    char *scope, *run, *caller, *intent;
    Uuid call_id;
    char *command, *cwd;
    uint64_t started_wall_ms;
    bool outside;
    bool background; /* it counts against limits.jobs */

    JobFollower follower;
    JobInput input;
    Call *writer; /* whose input is being decided; the next write waits for it */
    JobOutput out, err;
    Strings granted; /* the folders in commands.sandbox, and its own */
    Hints *hints;    /* while its failure is looked into */

    Timer *timer;             /* its time limit, and after its end how long it is kept */
    uint64_t due_ms, left_ms; /* when that limit ends, or what is left while its clock is stopped */
    Buf changed;              /* by the command until its own end, as JSON; empty if nothing was */
    uint64_t change_count;
    Refusals refusals; /* for the next reader */
    char *stopped;     /* why Postern was asked to end it, or NULL */
    const char *via;   /* where a person asked for that, or NULL */
    uint64_t status;   /* of the command's own process */
    Buf notes;         /* for the next reader */
    bool has_reader;   /* an agent was told its id */
    bool end_unread;
} Job;

/* Takes over the ticket in `ipc`. The caller then asks for the start. */
Job *job_new(const AgentSession *session, PendingIpc *ipc, Uuid call_id, const char *command,
             const char *cwd);
/* The follower lets go. Unless it is to `keep` running, the job is ended and forgotten. */
void job_release(Job *job, bool keep);
/* For one that no call follows. */
void job_limit(Job *job, uint64_t ms);
/* `why` is a sentence. The first one is kept. */
void job_stop(Job *job, const char *why);
/* NULL unless the session's scope and caller have a job with this id. */
Job *job_find(const AgentSession *session, const char *id);
/* Whether limits.jobs leaves room for one more. */
bool jobs_have_room(const AgentSession *session);
/* Adds the ids and commands of that scope's running jobs, a line each. */
void jobs_describe(const AgentSession *session, Buf *words);
void job_note_read(Job *job);
void job_resize(const Job *job, const Json *size);

/* For `postern jobs`. The first adds elements to an array, until it has `max_bytes`. */
void jobs_put_running(Buf *out, size_t max_bytes);
void jobs_stop_for_person(const Message_job_stop *wish);
/* The broker is about to exit, and every job with it. */
void jobs_finish(void);
