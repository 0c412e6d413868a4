/* Running servers and commands, each under a launcher. */
#pragma once

#include "supervisor/egress.h"

struct Process {
    TAILQ_ENTRY(Process) entry;
    Workspace *workspace;
    uint64_t id;  /* the broker's */
    Agent *agent; /* in place of an id: no broker knows of an agent's process */
    Launch *launch;
    Child *launcher;
    Egress *egress;
    Session *carrier; /* in place of a launcher, for a global server */
    Remote *remote;   /* or for a remote one */
    int in, out, err; /* the broker's ends, until it has started */
    bool started, stopping, reclaiming;
    bool stale; /* the config no longer comes to this launch */
    uint64_t used_ms, asked_ms;
};

/* Starts only what one of this workspace's own sessions is bound to. False for an id in use. */
bool process_start_server(Workspace *workspace, const Message_server_start *start);
/* The caller holds a ticket for it. */
void process_start_command(Session *session, uint64_t id, const char *call_id, const char *command,
                           const char *cwd, List evidence, bool read_only);
/* Takes the streams of `start`. Its end, or its failure to start, goes to agent_take_end(). */
void process_start_agent(Agent *agent, Workspace *workspace, Launch *launch,
                         Message_agent_start *start);
/* SIGTERM to its tree, and SIGKILL a second later. */
void process_signal(Process *process);
/* The same, and nobody hears of its end. Accepts NULL. */
void process_abandon(Process *process);
/* Answers a start that will not happen. */
void process_refuse(Workspace *workspace, uint64_t id, const char *problem);
Process *process_find(const Workspace *workspace, uint64_t id);
void process_stop(Workspace *workspace, uint64_t id);
/* The broker has gone. */
void processes_abandon(Workspace *workspace);
