/* The system calls that no sandboxed program gets. */
#pragma once

#include "protocol/base/base.h"

/* What a program without namespaces may open. */
typedef enum Sockets {
    SOCKETS_NONE,
    SOCKETS_TCP,      /* to connect, which Landlock then limits */
    SOCKETS_LOOPBACK, /* TCP, which outer_tie_to_loopback() has limited */
    SOCKETS_NETWORK,
} Sockets;

/* Without `namespaces` it also denies what they would have kept apart. `local` leaves unix
 * sockets, which an agent needs to reach its run. Needs no_new_privs. */
bool filter_install(bool namespaces, Sockets sockets, bool local, Error *error);
/* For a process that no Landlock domain keeps from tracing others. */
bool filter_forbid_tracing(Error *error);
