/* The listeners through which a sandbox reaches its connector: see protocol/ipc/table.def. */
#pragma once

#include "supervisor/sandbox/account.h"

/* Where they are. A zeroed one has none. */
typedef struct Doors {
    VEC(uint16_t) ports; /* of the proxy and the routes */
    Strings env;         /* tells the program; it overrides the launch's */
} Doors;

/* Hands a listener on, and leaves it open. */
typedef bool DoorOpened(const char *target, int listener);

/* In the init process, while it has its capabilities. With `own_network`, a listed host also gets a
 * door for plain TCP. */
bool doors_open(Doors *doors, const Launch *launch, bool own_network, DoorOpened *opened,
                Error *error);
/* An /etc/hosts that leads each listed name to its door. */
void doors_put_names(const Launch *launch, Buf *out);
/* Whether the launch needs doors, and has no network besides. */
bool doors_alone(const Launch *launch);
