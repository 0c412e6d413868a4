#pragma once

#include "protocol/runtime/confine.h"

/* The process can then reach the network, but no unix socket, and cannot write a file or exec. */
bool connector_confine(const ChildStart *start, Error *error);
/* The second step, once the supervisor has named the CA files and before any peer is heard. The
 * process can then read only those, and what the system has for TLS and DNS. */
bool connector_confine_reading(List ca_paths, Error *error);
