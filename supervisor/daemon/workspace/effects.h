/* Records what a monitor says that a process has done: `change` and `exec`. */
#pragma once

#include "supervisor/daemon/workspace/process.h"

/* For `files_changed` and `program_started`. False for a fault. */
bool effects_record(Process *process, const Message *message);
/* Keeps the fingerprints of its secrets, since its tool writes after the session has ended. */
void effects_note_hook(const Session *session);
/* What a hook says that an agent's own file tool has changed. False for a fault. */
bool effects_record_tool(Client *client, const Message_tool_changed *batch);
