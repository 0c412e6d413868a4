/* A line on stderr that says how far a long command has got. */
#pragma once

#include "protocol/base/base.h"

/* Call before confinement. The line shows only if stderr is a terminal and, for a command that
 * prints as it goes, stdout is not. */
void progress_set_up(bool prints);
/* `share` is from 0 to 1. Cheap enough for every few hundred records. */
void progress_show(const char *doing, uint64_t records, double share);
void progress_end(void);
