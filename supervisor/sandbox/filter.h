/* The system calls that no sandboxed program gets. */
#pragma once

#include "protocol/runtime/base.h"

/* Without `namespaces` it also denies what they would have kept apart. Needs no_new_privs. */
bool filter_install(bool namespaces, bool network, Error *error);
