/*
 * What happens when a confined process makes a system call that its filter does not allow.
 *
 * The kernel skips the call and raises SIGSYS. The handler names the call on stderr and ends the
 * process by that signal, so a library that starts to use a new call is found from the log alone.
 * The filter keeps the handler from being replaced, and a process that blocks the signal is ended
 * by the kernel.
 */
#pragma once

#include "protocol/base/base.h"

/* Stands in for open(): a descriptor, or a negated errno. It runs in a signal handler, on any
 * thread, so it may neither allocate nor lock. */
typedef int OpenHook(const char *path, int flags);

/* Whether an OpenHook is ever called. That takes the names of this architecture's registers, which
 * trap.c has for x86-64, ARM64 and RISC-V. */
bool trap_can_hook_open(void);

/* Call before the filter is loaded. With `open_hook`, openat() is answered by it, and not fatal. */
bool trap_install(OpenHook *open_hook, Error *error);
