/*
 * A supervisor whose state folder or socket was deleted, moved or replaced is an orphan: no command
 * can find it, so no person could stop it or answer its requests. It stops by itself.
 */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

typedef enum Orphan {
    ORPHAN_NO,
    ORPHAN_WITHOUT_SOCKET,
    ORPHAN_WITHOUT_FOLDER, /* whatever has that path now is another supervisor's */
} Orphan;

/* Call once the lock is held and the socket is made. Until then it is no orphan. */
void orphan_watch(Supervisor *supervisor);
Orphan orphan_check(const Supervisor *supervisor);
