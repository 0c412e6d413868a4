/* Records what a monitor says that a process has done: `change` and `exec`. */
#pragma once

#include "supervisor/daemon/workspace/process.h"

/* For `files_changed` and `program_started`. False for a fault. */
bool effects_record(Process *process, const Message *message);
