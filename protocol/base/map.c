#include "protocol/base/map.h"

#include <sys/auxv.h>

#define FIRST_BUCKETS 4

struct MapNode {
    MapNode *next; /* in its bucket */
    uint64_t hash;
    void *value;
    size_t length;
    char key[];
};

static uint64_t secret[2];

/* The kernel gives each program 16 random bytes. */
__attribute__((constructor)) static void take_secret(void) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the address comes */
    memcpy(secret, (const void *)getauxval(AT_RANDOM), sizeof(secret));
}

static uint64_t rotated(uint64_t word, unsigned bits) {
    return word << bits | word >> (64 - bits);
}

static inline void sip_round(uint64_t v[4]) {
    v[1] = rotated(v[1], 13) ^ (v[0] += v[1]);
    v[0] = rotated(v[0], 32);
    v[3] = rotated(v[3], 16) ^ (v[2] += v[3]);
    v[3] = rotated(v[3], 21) ^ (v[0] += v[3]);
    v[1] = rotated(v[1], 17) ^ (v[2] += v[1]);
    v[2] = rotated(v[2], 32);
}

static inline void sip_absorb(uint64_t v[4], uint64_t word) {
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

/* SipHash-1-3, with words in the machine's byte order. */
static uint64_t hash_of(Str key) {
    uint64_t v[4] = {secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d,
                     secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573};
    uint64_t word;
    size_t at = 0;
    for (; key.len - at >= sizeof(word); at += sizeof(word)) {
        memcpy(&word, key.data + at, sizeof(word));
        sip_absorb(v, word);
    }
    for (word = (uint64_t)key.len << 56; at < key.len; at++)
        word |= (uint64_t)(uint8_t)key.data[at] << at % sizeof(word) * 8;
    sip_absorb(v, word);
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static Str key_of(const MapNode *node) {
    return (Str){node->key, node->length};
}

/* What points to the key's node, or else the NULL at the end of its bucket. */
static MapNode **link_to(const Map *map, Str key, uint64_t hash) {
    MapNode **link = &map->buckets[hash & (map->size - 1)];
    while (*link && ((*link)->hash != hash || !str_equal(key_of(*link), key)))
        link = &(*link)->next;
    return link;
}

static void resize(Map *map, size_t size) {
    MapNode **buckets = xalloc(size * sizeof(MapNode *));
    for (size_t i = 0; i < map->size; i++) {
        for (MapNode *node; (node = map->buckets[i]);) {
            map->buckets[i] = node->next;
            node->next = buckets[node->hash & (size - 1)];
            buckets[node->hash & (size - 1)] = node;
        }
    }
    free(map->buckets);
    map->buckets = buckets;
    map->size = size;
}

static void clear(Map *map, bool frees_values) {
    for (size_t i = 0; i < map->size; i++) {
        for (MapNode *node; (node = map->buckets[i]); free(node)) {
            map->buckets[i] = node->next;
            if (frees_values)
                free(node->value);
        }
    }
    free(map->buckets);
    *map = (Map){0};
}

void map_clear(Map *map) {
    clear(map, false);
}

void map_free_values(Map *map) {
    clear(map, true);
}

void *map_get(const Map *map, Str key) {
    const MapNode *node = map->count ? *link_to(map, key, hash_of(key)) : NULL;
    return node ? node->value : NULL;
}

void *map_put(Map *map, Str key, void *value) {
    const uint64_t hash = hash_of(key);
    if (map->count == map->size)
        resize(map, MAX(map->size * 2, FIRST_BUCKETS));
    MapNode **link = link_to(map, key, hash);
    if (!*link) {
        *link = xalloc(sizeof(MapNode) + key.len + 1);
        (*link)->hash = hash;
        (*link)->length = key.len;
        if (key.len)
            memcpy((*link)->key, key.data, key.len);
        map->count++;
    }
    void *before = (*link)->value;
    (*link)->value = value;
    return before;
}

void *map_remove(Map *map, Str key) {
    MapNode **link = map->count ? link_to(map, key, hash_of(key)) : NULL;
    AUTO_FREE MapNode *node = link ? *link : NULL;
    if (!node)
        return NULL;
    *link = node->next;
    if (--map->count == 0)
        map_clear(map);
    else if (map->count < map->size / 8)
        resize(map, map->size / 4);
    return node->value;
}

static int by_key(const void *a, const void *b) {
    return str_compare(key_of(*(MapNode *const *)a), key_of(*(MapNode *const *)b));
}

void map_each(const Map *map, void (*visit)(Str key, void *value, void *context), void *context) {
    size_t count = 0;
    if (!map->count)
        return;
    AUTO_FREE MapNode **nodes = xalloc(map->count * sizeof(MapNode *));
    for (size_t i = 0; i < map->size; i++)
        for (MapNode *node = map->buckets[i]; node; node = node->next)
            nodes[count++] = node;
    qsort(nodes, count, sizeof(MapNode *), by_key);
    for (size_t i = 0; i < count; i++)
        visit(key_of(nodes[i]), nodes[i]->value, context);
}
