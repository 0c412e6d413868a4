/* Accepts a script's connections: see broker/daemon/call/script.h. */
#pragma once

#include "broker/daemon/session/session.h"

/* Takes the listener, if a call still follows that command. */
void script_socket_listen(Message_script_socket *message);
/* Gives this session, and the inner ones of its scripts, the bindings of a reload. Takes `next`. */
void script_socket_rebind(AgentSession *session, Bindings *next);
