/* What an agent may ask, in either era. */
#pragma once

#include "broker/session.h"

void methods_take(Session *session, Lane lane, const Rpc *rpc);
/* Cancels what was asked on it. */
void methods_close_lane(Session *session, Lane lane);
/* Answers the listings that need wait no longer. */
void methods_answer_listings(Session *session);
