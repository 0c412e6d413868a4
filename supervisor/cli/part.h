/* Starting one of Postern's executables as a child of this command. */
#pragma once

#include "protocol/confine/confine.h"

/* Under root, the account of a child whose data no service account owns. */
#define NOBODY 65534

/* The child has `fd` as its descriptor `place`, and our stderr. With CHILD_LINK_FD as that place,
 * it has no environment. Returns as fork() does. */
pid_t part_spawn(const char *name, List arguments, int fd, int place);
/* The same, with `complaints` as its stderr. */
pid_t part_spawn_telling(const char *name, List arguments, int fd, int place, int complaints);
