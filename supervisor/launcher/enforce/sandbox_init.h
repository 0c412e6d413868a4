/*
 * A sandbox's first process. It builds the sandbox, becomes the account, and confines itself. Each
 * program is then only a fork of it: that is what makes a warm sandbox quick, and puts all of its
 * programs in one Landlock domain, where they can signal and trace each other.
 *
 * It is not dumpable, so they cannot trace it or reach its link. With namespaces it is process 1:
 * they cannot signal it either, and the kernel ends them all when it goes. Without namespaces a
 * keeper stands above it, outside the domain, and ends them all if it is killed or stopped.
 * monitor_start.h says where the monitor stands.
 */
#pragma once

#include "protocol/ipc/link.h"
#include "supervisor/launcher/enforce/sandbox.h"

#include <sys/types.h>

typedef struct SandboxInit {
    pid_t pid; /* or its keeper's */
    int link;
    int root;              /* the sandbox's "/" */
    int mounts, network;   /* its namespaces, which are the machine's where it has none */
    int monitor, listener; /* the link to its monitor, and what that is to serve; or -1 */
} SandboxInit;

#define SANDBOX_INIT_NONE ((SandboxInit){-1, -1, -1, -1, -1, -1, -1})

/* Returns once the sandbox takes programs. `first` is the launch that it is built for, and
 * `supervisor` is sent its egress listeners. After a failure no process is left, and ERROR_REFUSED
 * says that namespaces were refused, so a lesser kind of sandbox may still work. */
bool sandbox_init_start(SandboxInit *init, Sandbox *sandbox, const LaunchSpec *first,
                        Link *supervisor, Error *error);
/* Kills it, but leaves it to be reaped. */
void sandbox_init_kill(SandboxInit *init);
