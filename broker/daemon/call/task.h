/*
 * A task is how an agent holds a call without waiting for it. It is still one Call, with one
 * decision and one pair of records. The agent gets the task in place of the reply, and the task
 * keeps that reply once the call has ended.
 *
 * A legacy agent asks for a task, and gets one when its call is dispatched or ends. A stateless
 * agent that has the extension gets one if the server answers with one. Either way the id is
 * Postern's own, and only that run knows it. Tasks end with their run.
 */
#pragma once

#include "broker/daemon/call/call.h"

/* Whether the agent would take a task for this call. */
bool task_is_welcome(const Call *call);
/* Answers the agent's request with a task, if one is due by now. */
void task_begin_if_due(Call *call);
/* For RequestHandler.task. */
void task_on_server_state(void *call, const Json *state);
/* The three below do nothing for a call that has no task. */
void task_note_questions(Call *call);
/* Adds the member of `_meta` that names it, in the legacy era. */
void task_add_relation(const Call *call, Buf *out);
/* The call is about to be freed. Its task takes `held_reply`, or else counts as cancelled. */
void task_finish(Call *call);

/* False unless it is one of that era's requests about tasks. */
bool tasks_take_request(AgentSession *session, ReplyChannel channel, const Rpc *rpc,
                        bool stateless);
/* Answers a stateless request with an error, and returns true, unless it has the extension. */
bool tasks_refuse_undeclared(AgentSession *session, ReplyChannel channel, const Rpc *rpc);
/* The agent has cancelled a request, which may be a wait for a result. */
void tasks_cancel_wait(const AgentSession *session, const Json *id);
/* Before a session is freed. The last of a run takes the tasks with it. */
void tasks_leave(const AgentSession *session);
