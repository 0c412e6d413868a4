/* Where a sandbox with a monitor may write, sorted as in supervisor/monitor/places.h. */
#pragma once

#include "supervisor/launcher/enforce/sandbox.h"

typedef struct Writable {
    Strings watched, served, direct;
} Writable;

/* Leaves it empty for a sandbox with no monitor. */
void writable_find(Writable *writable, const Sandbox *sandbox);
void writable_clear(Writable *writable);
DEFINE_SCOPED(Writable, writable_clear)
/* Whether a right to write in `folder` would reach a place where only the monitor may. */
bool writable_is_withheld(const Writable *writable, const char *folder);
