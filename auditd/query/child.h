/* Work that may touch the signing key is done in a child, so that this process never holds it. */
#pragma once

#include "protocol/base/text.h"

/* Prints its result on stdout, and returns an exit status. */
typedef int ChildWork(void *context);

/* Forks, and collects what the child prints. Returns its exit status, or -1 with `error` set. */
int child_collect(ChildWork *work, void *context, Buf *out, Error *error);
