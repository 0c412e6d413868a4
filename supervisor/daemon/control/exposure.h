/* A port of a run's sandbox that a person has opened with `postern expose`. It lasts as long as the
 * link that asked for it, and connections are made only while its record is on disk. */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

/* Answers with `done`. False for a fault. */
bool exposure_open(Client *client, const Message_port_expose *request);
/* Whether this client's user has opened that port. */
bool exposure_covers(const Client *client, const Message_port_connect *request);
/* Does nothing for a client that has opened none. */
void exposure_close(const Client *client);
