/* Running servers, commands and agents. A server has a launcher of its own, and the others that of
 * their run's sandbox. */
#pragma once

#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/launch_record.h"
#include "supervisor/daemon/workspace/run_sandbox.h"

typedef struct Boundary Boundary;

/* The ends that the server or command gets. */
typedef struct Streams {
    int in, out, err;
} Streams;

struct Process {
    TAILQ_ENTRY(Process) entry;
    Workspace *workspace;
    uint64_t id;  /* the broker's */
    Agent *agent; /* in place of an id: no broker knows of an agent's process */
    Launch *launch;
    LaunchRecord *record;
    Child *launcher;
    uint64_t launch_id; /* the launcher's */
    RunSandbox *run;    /* which then owns that launcher */
    SandboxSlot *slot;  /* a command's, which then has its egress */
    char *run_id, *call_id;
    Digest command; /* of its text */
    Egress *egress;
    Boundary *boundary; /* once it is launched */
    int terminal;       /* its master, if it has one */
    Timer *stop_deadline;
    const char *stopped_for; /* why its sandbox ended it unasked */
    HeldRequest *held_end;   /* an agent's, until the rest of its run has ended */
    bool is_job;             /* no call waits for it */
    bool left_running;       /* it has ended, but not all of its tree */
    Session *shared_proxy;   /* in place of a launcher, for a global server */
    Remote *remote;          /* or for a remote one */
    int in, out, err;        /* the broker's ends, until it has started */
    Timer *turn;             /* while a server waits for the one before it to exit */
    Streams waiting;         /* and its own ends meanwhile */
    bool started, stopping, reclaiming;
    bool abandoned; /* only the log hears of its end */
    bool stale;     /* the config no longer comes to this launch */
    uint64_t used_ms, asked_ms;
};

/* Starts only what one of this workspace's own sessions is bound to. False for an id in use. */
bool process_start_server(Workspace *workspace, const Message_server_start *start);
/* Queues the `launch` record of a ticket's command. */
LaunchRecord *process_record_command(const Ticket *ticket);
/* The ticket is valid, and its record is on disk. Takes that record. */
void process_start_command(Ticket *ticket);
/* A person has allowed this ticket's input, so its job may start the programs that it names. */
void process_note_approved_input(const Ticket *ticket);
/* Takes the streams of `start`. Its end, or its failure to start, goes to agent_take_end(). */
void process_start_agent(Agent *agent, Workspace *workspace, Launch *launch,
                         Message_agent_start *start);
/* Has its launcher end it: see `launch_stop`. */
void process_signal(Process *process);
/* The same, for an owner that is going. It stays in its workspace until it has ended. Accepts NULL.
 */
void process_abandon(Process *process);
/* Answers a start that will not happen. */
void process_refuse(Workspace *workspace, uint64_t id, const char *problem);
Process *process_find(const Workspace *workspace, uint64_t id);
void process_stop(Workspace *workspace, uint64_t id);
/* The broker has gone. */
void processes_abandon(Workspace *workspace);
void process_resize(Workspace *workspace, const Message_process_resize *resize);

Child *launcher_start(Workspace *workspace, const ChildHandler *handler, bool quiet, Error *error);
/* Links each of them to a new reviewer. */
void launchers_wire(const Workspace *workspace);
/* For their monitors, at a reload. */
void launchers_configure(Workspace *workspace);
/* What a launcher says about one of its processes. False for a fault. */
bool processes_take(Workspace *workspace, const Child *launcher, Message *message);
/* Its `run` is about to be freed. */
void process_leave_sandbox(Process *process);
/* Fails the processes of a launcher that has ended. */
void processes_lose(Workspace *workspace, const Child *launcher);

/* ---- What process_start.c shares with process.c ---- */

void streams_close(Streams *streams);
Egress *process_egress(const Process *process);
/* Gives the broker its ends of the streams. */
void process_announce(Process *process);
/* Both report the end, and free the process unless part of its tree is left running. */
void process_end(Process *process, Message_process_ended ended);
void process_fail(Process *process, const char *problem);
/* For a `launch` record. */
void launch_add_sandbox_fields(Buf *fields, const Launch *launch, bool read_only);
