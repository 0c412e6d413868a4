/* `postern undo` changes the files itself, with its user's rights. The supervisor records that. */
#pragma once

#include "supervisor/daemon/core/state.h"

void undo_send_limits(Client *client);
/* False for a fault. */
bool undo_record(Client *client, const Message_undo_report *report);
