/* Seccomp listeners, through which one process answers the system calls of others. */
#pragma once

#include "protocol/base/base.h"

#include <linux/filter.h>

/* Installs a filter, and returns its listener. Once the listener has a call, only a fatal signal
 * interrupts it. Needs no_new_privs. */
int listener_install(const struct sock_filter *program, size_t count);

/*
 * Why the sandboxes below this process cannot have a monitor, as a sentence. NULL if they can, and
 * then every sandbox has one: where it fails to start, nothing runs.
 * The answer is remembered. The first call may fork, so it comes before confine().
 */
const char *monitor_obstacle(void);
