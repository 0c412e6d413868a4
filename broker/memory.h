/* The little state that outlives a broker and is needed without a wait. Writes go through. */
#pragma once

#include "protocol/ipc/store.h"

void memory_load(void);
bool memory_loaded(void);
/* For SPACE_ERA, SPACE_DOUBT and SPACE_INSTRUCTIONS. NULL if it is absent, or has expired. */
const char *memory_get(Space space, const char *key);
/* A NULL value removes it. */
void memory_set(Space space, const char *key, const char *value);
