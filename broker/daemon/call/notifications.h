/* What an agent hears without asking: changed lists, updated resources, and servers' logs. */
#pragma once

#include "broker/daemon/session/session.h"

/* Sends what is due. Returns whether an agent of the legacy era was told that a list has changed.
 */
bool notifications_tell(AgentSession *session);
/* An agent of the legacy era has this list, and hears of its changes from now on. */
void notifications_note_listing(AgentSession *session, Topic topic);
void notifications_note_stateless_listing(AgentSession *session);
void notifications_listen(AgentSession *session, ReplyChannel channel, const Rpc *rpc);
/* Drops the subscription with this id or, for NULL, those on this reply channel. */
void notifications_cancel(AgentSession *session, ReplyChannel channel, const Json *id);
void notifications_unwatch(Subscriber *listener, const Json *uri);
/* Ends every subscription in good order. */
void notifications_end(AgentSession *session);
/* From 0 for debug, or -1. */
int notifications_log_level(const Json *name);
/* A notice outside any call. It is passed on only if one run alone uses that server. */
void notifications_take_stray_notice(Upstream *upstream, const Rpc *rpc);
