/*
 * The end of a line for an agent. Whatever holds a word of a server's ends here, but for the reply
 * to a call, which result.c masks before it is recorded.
 */
#pragma once

#include "broker/daemon/session/session.h"

/* Like rpc_close(), and masks the configured secrets in that line. If there were any, the call's
 * record says so or, where `call` is NULL, a record of its own. */
void outbound_close(AgentSession *session, Call *call, const char *method, Buf *out);
