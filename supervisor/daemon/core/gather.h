/* Requests that every broker must answer before a command gets its `done`: flush and status. */
#pragma once

#include "supervisor/daemon/core/state.h"

void gather_flush(Client *client);
void gather_status(Client *client);
void gather_free(Gather *gather);
/* False if the message is no answer to a gather. */
bool gather_take(Workspace *workspace, const Child *child, const Message *message);
/* The child has gone, and will not answer. */
void gathers_forget(Supervisor *supervisor, const Child *child);
