/* Reads git's index, in versions 2 to 4, whole or split, with SHA-1 or SHA-256. */
#pragma once

#include "protocol/base/text.h"

/* A file to look up. `mode` stays 0 unless the index has it. */
typedef struct Tracked {
    const char *name; /* from the top of the work tree */
    uint32_t mode, size;
} Tracked;

/* Returns the content of the shared index with this file name, for as long as the lookup lasts. */
typedef Str SharedIndexReader(void *context, const char *name);

/* `files` are sorted by strcmp(). It finds nothing in an index that is damaged. */
void git_index_find(Str index, SharedIndexReader *read_shared, void *context, Tracked *files,
                    size_t count);
