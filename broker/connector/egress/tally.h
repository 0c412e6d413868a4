/* Decisions on their way to the audit log. A flood of them is counted, and none is dropped. */
#pragma once

#include "protocol/ipc/link.h"

void tally_add(Link *supervisor, Message_egress_decided decided);
/* Sends the counts now. */
void tally_flush(void *supervisor);
