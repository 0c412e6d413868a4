/* A TCP listener on 127.0.0.1, for a browser on this machine. */
#pragma once

#include <stdint.h>

/* A *port of 0 is any, and is then filled in. Returns a non-blocking socket, or -1 with errno. */
int loopback_listen(uint16_t *port);
