/* A write through one name of a file changes all its names, so each needs its entry. */
#pragma once

#include "supervisor/journal/journal.h"

/* What searches have cost. Past an allowance they stay in the file's own folder for a while: the
 * names that a package manager's store shares with a project are never all found. */
typedef struct HardLinks {
    uint64_t spent_until_ms;
} HardLinks;

/* Whether the allowance is not used up. */
bool hard_links_may_widen(const HardLinks *links);
/* Adds the other names that the file at `path` has below `top`, on the same file system. */
void hard_links_find(HardLinks *links, const char *top, const char *path, const struct stat *status,
                     Strings *names);
