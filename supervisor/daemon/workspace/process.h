/* Running servers and commands, each under a launcher. */
#pragma once

#include "supervisor/daemon/connectors/egress.h"
#include "supervisor/daemon/workspace/launch_record.h"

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
    Egress *egress;
    Session *shared_proxy; /* in place of a launcher, for a global server */
    Remote *remote;        /* or for a remote one */
    int in, out, err;      /* the broker's ends, until it has started */
    Timer *turn;           /* while a server waits for the one before it to exit */
    Streams waiting;       /* and its own ends meanwhile */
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
