/*
 * An agent under `postern run`: its process, and the socket by which commands in its sandbox join
 * its run. Nothing that comes by that socket chooses a workspace, a run or an environment.
 */
#pragma once

#include "supervisor/daemon/workspace/session.h"

struct Agent {
    Supervisor *supervisor;
    Client *owner; /* its session holds the run open */
    Hosting hosting;
    bool outer_sandbox, late;
    int holder;         /* the far end of that session */
    HeldRequest *start; /* until its launch is made */
    Process *process;
    struct event *listener;
    Timer *limit;
};

bool agent_start(Client *client, Message *request, Error *error);
/* Ends its process, and every connection from inside. Accepts NULL. */
void agent_free(Agent *agent);
/* False for a signal that may not be sent. */
bool agent_signal(Agent *agent, const Message_agent_signal *signal);
/* Before its first session opens: settles its limit, and that the run is its alone. */
bool agent_settle(Agent *agent, const Workspace *workspace, const char *run, Error *error);
/* Fixes a request from inside a sandbox to its run, or refuses it. */
bool agents_admit(const Client *client, Message *request, Error *error);
/* While an agent without namespaces lives, anyone on the control socket may be that agent. */
bool agents_reach_control(const Supervisor *supervisor);
/* Whether one runs here with --outer-sandbox, which then holds for its servers and commands too. */
bool agents_accept_outer_sandbox(const Workspace *workspace);

/* The SessionBound of its owner's session: starts its process. */
void agent_take_launch(void *owner, const Binder *binder);

/* Passes an `agent_turn` to whoever hosts the session's run. Accepts a NULL session. */
void agent_take_turn(const Session *session, const Message *turn);

/* From its process. */
void agent_listen(Agent *agent, int listener);
void agent_take_start(Agent *agent, List losses);
void agent_take_end(Agent *agent, const Message_process_ended *ended);
