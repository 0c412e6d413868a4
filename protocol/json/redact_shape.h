/* Secrets that are known by their look alone. Only redact.c uses this. */
#pragma once

#include "protocol/runtime/text.h"

/* Which of the first `most` bytes of a text belong to a secret. */
typedef struct Marks {
    Str text;
    size_t most;
    char *secret; /* a flag for each byte; NULL until one is set */
} Marks;

void marks_set(Marks *marks, size_t from, size_t to);
/* Marks well-known tokens, private keys, passwords in URLs and values given to secret names. */
void marks_add_shapes(Marks *marks);
