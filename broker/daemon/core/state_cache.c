#include "broker/daemon/core/state_cache.h"

#include "broker/daemon/core/broker.h"
#include "protocol/base/log.h"
#include "protocol/base/map.h"

#define HOUR_MS ((uint64_t)3600 * 1000)

typedef struct Memo {
    uint64_t since_ms;
    char value[];
} Memo;

typedef struct Shelf {
    Space space;
    uint64_t keep_ms;
    Map memos;
    bool loaded;
} Shelf;

static Shelf shelves[] = {
    {SPACE_ERA, 7 * 24 * HOUR_MS}, /* so that a server that was upgraded is probed again */
    {SPACE_DOUBT, HOUR_MS},
    {SPACE_INSTRUCTIONS, 0},
};

static Shelf *shelf_of(Space space) {
    for (size_t i = 0; i < COUNT(shelves); i++)
        if (shelves[i].space == space)
            return &shelves[i];
    abort();
}

static void shelf_put(Shelf *shelf, const char *key, Str value) {
    Memo *memo = xalloc(sizeof(Memo) + value.len + 1);
    memo->since_ms = clock_ms();
    if (value.len)
        memcpy(memo->value, value.data, value.len);
    free(map_put(&shelf->memos, str(key), memo));
}

static void on_read(void *context, const StoreEntry *entries, size_t count, const char *problem) {
    Shelf *shelf = context;
    if (problem)
        log_fatal("cannot read the saved state: %s", problem);
    for (size_t i = 0; i < count; i++)
        shelf_put(shelf, entries[i].key, entries[i].value);
    shelf->loaded = true;
    broker_wake();
}

void state_cache_load(void) {
    for (size_t i = 0; i < COUNT(shelves); i++)
        store_read(broker.store, shelves[i].space, "", true, on_read, &shelves[i]);
}

bool state_cache_loaded(void) {
    return shelves[COUNT(shelves) - 1].loaded; /* reads are answered in order */
}

const char *state_cache_get(Space space, const char *key) {
    const Shelf *shelf = shelf_of(space);
    const Memo *memo = map_get(&shelf->memos, str(key));
    if (!memo || (shelf->keep_ms && clock_ms() - memo->since_ms > shelf->keep_ms))
        return NULL;
    return memo->value;
}

void state_cache_set(Space space, const char *key, const char *value) {
    Shelf *shelf = shelf_of(space);
    if (value)
        shelf_put(shelf, key, str(value));
    else
        free(map_remove(&shelf->memos, str(key)));
    store_write(broker.store, (Message_state_write){.space = space,
                                                    .key = key,
                                                    .value = str(value),
                                                    .keep_ms = shelf->keep_ms,
                                                    .remove = !value});
}
