/* What drives a session: it opens one, hands its requests to methods.c, advances its calls after
 * each broker_wake(), and ends and frees it. */
#pragma once

#include "broker/daemon/session/session.h"

/* Takes `bindings`. */
void session_open_stream(Message_session_open *message, Bindings *bindings);
AgentSession *session_open_channels(const Message_session_open *message, Bindings *bindings,
                                    const Caller *caller, ReplyChannels channels);
/* Answers every call, then closes. */
void session_finish(AgentSession *session, const char *reason);
/* Closes now, and cancels every call. */
void session_drop(AgentSession *session, const char *problem);
void sessions_poll(void);
void sessions_configure(void);
