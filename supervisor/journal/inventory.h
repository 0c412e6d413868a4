/*
 * The files and links below a folder, at any depth. A folder's rename is one entry, and a patch
 * needs one for each file that went along. So a renamed folder has this as its content.
 */
#pragma once

#include "supervisor/journal/journal.h"

#define MAX_INVENTORY_BYTES (4 * MIB)

/* Replaces what `out` held. False if a part cannot be read, or the whole is too long. */
bool inventory_take(const char *folder, Buf *out);
/* The next file's path from that folder, and its mode, size and time. NULL at the end, and from the
 * first that is damaged. */
const char *inventory_next(Str *rest, Version *version);
