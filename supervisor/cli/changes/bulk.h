/* A bulk folder is a .git, or one that git ignores. A person wants a line about it, not its files.
 */
#pragma once

#include "protocol/base/map.h"
#include "supervisor/journal/net.h"

typedef struct Bulk {
    const char *workspace;
    Map ignored; /* by path */
    List named;  /* what a person asked for is no bulk, nor is a folder above it */
} Bulk;

/* Borrows `workspace` and `named`. Where git cannot tell, no folder is ignored. */
void bulk_find(Bulk *bulk, const char *workspace, const NetChanges *changes, List named);
/* The outermost bulk folder that the change lies in, or is. Empty if there is none. */
Str bulk_folder_of(const Bulk *bulk, const NetChange *change);
void bulk_clear(Bulk *bulk);
DEFINE_SCOPED(Bulk, bulk_clear)

bool change_is_folder(const NetChange *change);
