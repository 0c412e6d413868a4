/* Tells a service manager how a start and a stop are going, by the protocol of sd_notify(3). */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

/* Call once the sockets listen. READY=1 follows when the records of the start are on disk, since no
 * call is answered before that. Without NOTIFY_SOCKET, neither function does anything. */
void notify_starting(Supervisor *supervisor);
/* Call once a stop has begun. It asks for more time for as long as the loop runs, so that the
 * manager kills only a supervisor that hangs, and none that waits for the disk. */
void notify_stopping(void);
