/* The control socket, and the commands that are connected to it. */
#pragma once

#include "supervisor/daemon/control/held_request.h"
#include "supervisor/daemon/core/gather.h"

bool clients_listen(Supervisor *supervisor, Error *error);
/* Owns `fd`, a connection on the agent's socket. */
void client_adopt(Agent *agent, int fd);
void client_free(Client *client);
/* Ends its link to auditd, if it has one. */
void client_close_store(Client *client);
/* The supervisor's last act: takes the socket away, and answers those that wait for its exit. */
void clients_farewell(Supervisor *supervisor);

/* ---- In control_request.c ---- */

/* False for a fault. */
bool client_take(Client *client, Message *message);
/* Goes on with the requests that waited for a change of the config. `problem` is why that is not
 * in force, or NULL. */
void clients_resume(Supervisor *supervisor, const char *problem);
/* Answers each `reload`, unless a workspace is still on its way to the new config. */
void clients_answer_reload(Supervisor *supervisor);
/* Opens its session, and says `attached`. */
bool client_attach(Client *client, Message_attach *attach, Error *error);
