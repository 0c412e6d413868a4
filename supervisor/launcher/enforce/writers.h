/* Finds which of a sandbox's processes fill a disk, from two looks at what each has written. */
#pragma once

#include "protocol/base/text.h"

#include <sys/types.h>

typedef struct DiskWriter {
    pid_t pid, parent;
    uint64_t started; /* tells it from a later process with that pid */
    uint64_t bytes;   /* with those of the children that it has reaped */
    bool is_launcher; /* one of Postern's */
} DiskWriter;
typedef VEC(DiskWriter) DiskWriters;

/* Replaces `writers` with the caller's descendants. The kernel does not count writes to a disk that
 * is `in_memory` apart from those to pipes. */
void writers_list(DiskWriters *writers, bool in_memory);
/* Kills each that has written since `before`, but for Postern's own, and says whether one had. */
bool writers_kill(const DiskWriters *before, const DiskWriters *now);
