/* The little state that outlives a broker and is needed without a wait. Writes go through. */
#pragma once

#include "protocol/ipc/store.h"

void state_cache_load(void);
bool state_cache_loaded(void);
/* For SPACE_ERA, SPACE_DOUBT, SPACE_WROTE and SPACE_INSTRUCTIONS. NULL if it is absent, or has
 * expired. */
const char *state_cache_get(Space space, const char *key);
bool state_cache_is_empty(Space space);
/* A NULL value removes it. */
void state_cache_set(Space space, const char *key, const char *value);
