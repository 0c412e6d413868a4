/* MCP's Streamable HTTP transport, on the sockets that the supervisor hands over. */
#pragma once

#include "broker/daemon/session/session.h"

/* A message about an HTTP endpoint; false for any other. May take `bindings`. */
bool endpoints_take(Message *message, Bindings *bindings);
/* Looks again at the requests that wait. */
void endpoints_poll(void);
/* Takes no more requests. */
void endpoints_finish(void);
