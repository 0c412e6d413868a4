#include "protocol/base/map.h"

#include <search.h>

typedef struct MapNode {
    Str key;
    void *value;
    char bytes[];
} MapNode;

typedef struct MapWalk {
    void (*visit)(Str key, void *value, void *context);
    void *context;
} MapWalk;

static int entry_compare(const void *a, const void *b) {
    return str_compare(((const MapNode *)a)->key, ((const MapNode *)b)->key);
}

static MapNode *map_find(const Map *map, Str key) {
    MapNode **found = tfind(&(MapNode){.key = key}, &map->root, entry_compare);
    return found ? *found : NULL;
}

void map_clear(Map *map) {
    tdestroy(map->root, free);
    *map = (Map){0};
}

void *map_get(const Map *map, Str key) {
    MapNode *entry = map_find(map, key);
    return entry ? entry->value : NULL;
}

void *map_put(Map *map, Str key, void *value) {
    MapNode *entry = map_find(map, key);
    if (!entry) {
        entry = xalloc(sizeof(MapNode) + key.len + 1);
        if (key.len)
            memcpy(entry->bytes, key.data, key.len);
        entry->key = (Str){entry->bytes, key.len};
        must(tsearch(entry, &map->root, entry_compare));
        map->count++;
    }
    void *before = entry->value;
    entry->value = value;
    return before;
}

void *map_remove(Map *map, Str key) {
    AUTO_FREE MapNode *entry = map_find(map, key);
    if (!entry)
        return NULL;
    tdelete(entry, &map->root, entry_compare);
    map->count--;
    return entry->value;
}

static void walk_node(const void *node, VISIT order, void *argument) {
    const MapWalk *walk = argument;
    const MapNode *entry = *(MapNode *const *)node;
    if (order == postorder || order == leaf)
        walk->visit(entry->key, entry->value, walk->context);
}

void map_each(const Map *map, void (*visit)(Str key, void *value, void *context), void *context) {
    twalk_r(map->root, walk_node, &(MapWalk){visit, context});
}

static void free_value(Str key UNUSED, void *value, void *context UNUSED) {
    free(value);
}

void map_free_values(Map *map) {
    map_each(map, free_value, NULL);
    map_clear(map);
}
