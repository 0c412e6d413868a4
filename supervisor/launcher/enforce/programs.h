/* What a sandbox's init process does once the sandbox is built: it starts each program that the
 * launcher sends, follows that program's tree, and says when it has ended. */
#pragma once

#include "protocol/ipc/link.h"
#include "supervisor/launcher/enforce/sandbox.h"

/* Returns once the launcher has gone. */
void programs_serve(const Sandbox *sandbox, Link *launcher);
