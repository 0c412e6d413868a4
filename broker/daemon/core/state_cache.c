#include "broker/daemon/core/state_cache.h"

#include "broker/daemon/core/broker.h"
#include "protocol/base/log.h"
#include "protocol/base/map.h"

#define HOUR_MS ((uint64_t)3600 * 1000)

typedef struct CachedValue {
    uint64_t since_ms;
    char value[];
} CachedValue;

typedef struct CachedSpace {
    Space space;
    uint64_t keep_ms;
    Map values;
    bool loaded;
} CachedSpace;

static CachedSpace caches[] = {
    {SPACE_ERA, 7 * 24 * HOUR_MS}, /* so that a server that was upgraded is probed again */
    {SPACE_DOUBT, HOUR_MS},
    {SPACE_WROTE, 0},
    {SPACE_INSTRUCTIONS, 0},
};

static CachedSpace *cache_of(Space space) {
    for (size_t i = 0; i < COUNT(caches); i++)
        if (caches[i].space == space)
            return &caches[i];
    abort();
}

static void cache_put(CachedSpace *cache, const char *key, Str value) {
    CachedValue *cached = xalloc(sizeof(CachedValue) + value.len + 1);
    cached->since_ms = clock_ms();
    if (value.len)
        memcpy(cached->value, value.data, value.len);
    free(map_put(&cache->values, str(key), cached));
}

static void on_read(void *context, const StoreEntry *entries, size_t count, const char *problem) {
    CachedSpace *cache = context;
    if (problem)
        log_fatal("cannot read the saved state: %s", problem);
    for (size_t i = 0; i < count; i++)
        cache_put(cache, entries[i].key, entries[i].value);
    cache->loaded = true;
    broker_wake();
}

void state_cache_load(void) {
    for (size_t i = 0; i < COUNT(caches); i++)
        store_read(broker.store, caches[i].space, "", true, on_read, &caches[i]);
}

bool state_cache_loaded(void) {
    return caches[COUNT(caches) - 1].loaded; /* reads are answered in order */
}

const char *state_cache_get(Space space, const char *key) {
    const CachedSpace *cache = cache_of(space);
    const CachedValue *cached = map_get(&cache->values, str(key));
    if (!cached || (cache->keep_ms && clock_ms() - cached->since_ms > cache->keep_ms))
        return NULL;
    return cached->value;
}

bool state_cache_is_empty(Space space) {
    return cache_of(space)->values.count == 0;
}

void state_cache_set(Space space, const char *key, const char *value) {
    CachedSpace *cache = cache_of(space);
    if (value)
        cache_put(cache, key, str(value));
    else
        free(map_remove(&cache->values, str(key)));
    store_write(broker.store, (Message_state_write){.space = space,
                                                    .key = key,
                                                    .value = str(value),
                                                    .keep_ms = cache->keep_ms,
                                                    .remove = !value});
}
