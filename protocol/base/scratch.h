/* Files for what may be larger than memory. */
#pragma once

#include "protocol/base/base.h"

#define SCRATCH_ADVICE "; set TMPDIR to a folder that has room"

/* A private file with no name in TMPDIR, or else in /var/tmp, since /tmp is often memory. */
int scratch_open(Error *error);
