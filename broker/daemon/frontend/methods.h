/* What an agent may ask, in either era. */
#pragma once

#include "broker/daemon/session/session.h"

void methods_take(AgentSession *session, ReplyChannel channel, const Rpc *rpc);
/* Cancels what was asked on it. */
void methods_close_channel(AgentSession *session, ReplyChannel channel);
/* Answers the listings that need wait no longer. */
void methods_answer_listings(AgentSession *session);
