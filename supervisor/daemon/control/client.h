/* The control socket, and the commands that are connected to it. */
#pragma once

#include "supervisor/daemon/control/held_request.h"
#include "supervisor/daemon/core/gather.h"

struct Client {
    TAILQ_ENTRY(Client) entry;
    Supervisor *supervisor;
    Link *link;
    Identity identity;
    char *user;
    char *store_user;       /* whose saved state it has opened */
    int store_end;          /* a copy of its end of that link */
    char *version, *config; /* NULL before its hello */
    bool awaits_done, awaits_keys, awaits_exit, watching, has_store;
    bool only_approves; /* the link is in the console's hands */
    Session *session;
    Agent *agent;  /* the one that it runs */
    Agent *within; /* the one on whose socket it came */
    bool doubted;  /* it came while an agent could reach the control socket */
    Remote *login;
    Gather *gather;
    HeldRequest *held; /* it waits for a change of the config */
};

bool clients_listen(Supervisor *supervisor, Error *error);
/* Owns `fd`, a connection on the agent's socket. */
void client_adopt(Agent *agent, int fd);
void client_free(Client *client);
/* Ends its link to auditd, if it has one. */
void client_close_store(Client *client);
/* Answers its request. Accepts NULL for a client that has gone. */
void client_done(Client *client, bool ok, const char *text);
/* The supervisor's last act: takes the socket away, and answers those that wait for its exit. */
void clients_farewell(Supervisor *supervisor);

/* ---- In control_request.c ---- */

/* False for a fault. */
bool client_take(Client *client, Message *message);
/* Goes on with the requests that waited for a change of the config. `problem` is why that is not
 * in force, or NULL. */
void clients_resume(Supervisor *supervisor, const char *problem);
/* The workspace at `path`, if the client may use it. */
Workspace *client_workspace(const Client *client, const char *path, Error *error);
/* Opens its session, and says `attached`. */
bool client_attach(Client *client, Message_attach *attach, Error *error);
