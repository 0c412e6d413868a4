#pragma once

#include "protocol/confine/confine.h"

/* The process can then reach the network, but no unix socket, and cannot write a file or exec. It
 * reads only what its opener gives it: see opener.h. */
bool connector_confine(const ChildStart *start, Error *error);
