/* What an agent may ask, in either era. */
#pragma once

#include "broker/session.h"

void methods_take(Session *session, ReplyChannel channel, const Rpc *rpc);
/* Cancels what was asked on it. */
void methods_close_channel(Session *session, ReplyChannel channel);
/* Answers the listings that need wait no longer. */
void methods_answer_listings(Session *session);
