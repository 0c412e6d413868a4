/*
 * A rule that a person has just saved also settles whatever else waits for one, and is covered.
 *
 * The supervisor matches no rule. Each part that judged a request looks at it again, while the
 * request stays in the queue: the broker for a tool's call, the reviewer for a command, and
 * boundary.c for a running program. One that is allowed now takes its request out of the queue.
 */
#pragma once

#include "supervisor/daemon/workspace/ticket.h"

/* Call once the grant is on disk. */
void new_grant_apply(const Supervisor *supervisor, const char *user, const char *workspace);
/* Has the reviewer look at a ticket that asks, if a grant was saved since it last did. */
void new_grant_check_ticket(Ticket *ticket);
/* The reviewer's answer to that. Any other verdict is ignored. */
void new_grant_take_verdict(Workspace *workspace, const Message_command_verdict *verdict);
