/* API keys for listeners. auditd keeps their hashes; the supervisor passes them on unread. */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

/* Sends the saved keys to every broker that has a listener, once they have been read. */
void api_keys_publish(Supervisor *supervisor);
void api_keys_change(Client *client, const Message_key_change *change);
