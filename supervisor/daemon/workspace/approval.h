/*
 * The queue of calls that wait for a person. A decision is bound to the user, the workspace, the
 * session's scope and the exact call, is handed out once, and expires.
 */
#pragma once

#include "supervisor/daemon/workspace/session.h"

/* From a broker. False for a fault. */
bool approval_ask(Workspace *workspace, const Message_approval_ask *ask);
void approval_leave(Workspace *workspace, uint64_t id);
void approval_note_elicited(Workspace *workspace, const Message_approval_elicited *answer);
void approvals_forget_session(const Session *session);

/* From a person. approval_decide() ends in one `done`, at once or when the grant is on disk. */
void approvals_list(Client *client);
void approval_decide(Client *client, const char *id, Choice choice);
/* Drops the approval that came with this grant, if it is still unused. */
void approvals_revoke(Supervisor *supervisor, const char *user, const char *grant_id);
/* Call once the client is off the supervisor's list. */
void approvals_forget_client(const Client *client);
