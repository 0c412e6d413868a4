/* Byte strings to pointers. Its hash has a secret key, so that no choice of keys makes it slow. */
#pragma once

#include "protocol/base/text.h"

typedef struct MapNode MapNode;

/* A zeroed Map is empty. It copies keys, and does not own values. */
typedef struct Map {
    MapNode **buckets;
    size_t size, count;
} Map;

void map_clear(Map *map);
DEFINE_SCOPED(Map, map_clear)
/* Clears it, and frees each value. */
void map_free_values(Map *map);
void *map_get(const Map *map, Str key);
/* Each returns the value that the key had before, or NULL. */
void *map_put(Map *map, Str key, void *value);
void *map_remove(Map *map, Str key);
/* Sorts the keys, and visits in their order. `visit` must not change the map. */
void map_each(const Map *map, void (*visit)(Str key, void *value, void *context), void *context);
