/* What one command has beyond the sandbox of its session: see reviewer/widening.h. */
#pragma once

#include "supervisor/daemon/workspace/ticket.h"

/* Takes the folders of a verdict. False if it has one that was not put before a person: a grant was
 * revoked since the ticket's first verdict. */
bool widening_take(Ticket *ticket, const Message_command_verdict *verdict, bool first);
/* Fills in what makes its request one at the boundary, if it is. The last two own what that points
 * to. */
void widening_describe(const Ticket *ticket, Message_approval_item *item, Strings *question,
                       Strings *targets);
/* How its command is started. The caller drops it. */
Launch *widening_launch(const Ticket *ticket);
