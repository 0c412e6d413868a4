#include "supervisor/monitor/net_count.h"

#define FIRST_SLOTS 64
#define MAX_CANDIDATES 512
#define MAX_SHOWN 20
#define FNV_START 0xcbf29ce484222325
#define FNV_PRIME 0x100000001b3

typedef struct Counted {
    uint64_t key;        /* 0 for a free slot */
    uint32_t first : 30; /* 0 for nothing there */
    uint32_t in_git : 1;
    uint32_t left : 1; /* what it held first was renamed, and is counted where it went */
    uint32_t last : 30;
    uint32_t arrived : 1; /* by the rename of something that was there before the command */
} Counted;

struct NetCount {
    Counted *slots;
    size_t used, size;
    Strings candidates;             /* the first paths outside .git */
    Message_process_changed beyond; /* those that found no slot */
};

static size_t paths_kept;

static uint64_t hash_of(uint64_t hash, const void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * FNV_PRIME;
    return hash ^ hash >> 32;
}

static uint32_t mark_of(const Version *version) {
    uint64_t hash = hash_of(FNV_START, &version->mode, sizeof(version->mode));
    if (version->hashed)
        hash = hash_of(hash, version->sha256, sizeof(version->sha256));
    else if (version_has_content(version))
        hash = hash_of(hash, &version->modified_ns, sizeof(version->modified_ns));
    return version->mode ? (uint32_t)hash >> 2 | 1 : 0;
}

static uint64_t key_of(const char *path) {
    return hash_of(FNV_START, path, strlen(path)) ?: 1;
}

static Counted *slot_of(const NetCount *count, uint64_t key) {
    size_t at = key % count->size;
    while (count->slots[at].key && count->slots[at].key != key)
        at = (at + 1) % count->size;
    return &count->slots[at];
}

static void resize(NetCount *count, size_t size) {
    AUTO_FREE Counted *old = count->slots;
    const size_t old_size = count->size;
    count->slots = xalloc(size * sizeof(Counted));
    count->size = size;
    for (size_t i = 0; i < old_size; i++)
        if (old[i].key)
            *slot_of(count, old[i].key) = old[i];
}

NetCount *net_count_new(void) {
    NetCount *count = NEW(NetCount);
    resize(count, FIRST_SLOTS);
    return count;
}

void net_count_free(NetCount *count) {
    if (!count)
        return;
    paths_kept -= count->used;
    strings_clear(&count->candidates);
    free(count->slots);
    free(count);
}

/* A path that is new to it held `first`. Where there is no room, it is given `spare`. */
static Counted *find(NetCount *count, const char *path, uint32_t first, Counted *spare) {
    const uint64_t key = key_of(path);
    Counted *slot = slot_of(count, key);
    if (slot->key)
        return slot;
    *spare = (Counted){key, first, strstr(path, "/.git/") || path_ends_with(path, "/.git")};
    if (paths_kept == NET_COUNT_MAX_PATHS)
        return spare;
    if (count->used * 2 >= count->size)
        resize(count, count->size * 2);
    if (!spare->in_git && count->candidates.count < MAX_CANDIDATES)
        strings_add(&count->candidates, path);
    count->used++;
    paths_kept++;
    slot = slot_of(count, key);
    *slot = *spare;
    return slot;
}

/* Returns whether it counts. */
static bool add_to_sum(const Counted *slot, Message_process_changed *sum) {
    const uint32_t first = slot->left ? 0 : slot->first;
    if (!slot->arrived && (first == slot->last || (slot->left && slot->first == slot->last)))
        return false;
    if (slot->in_git)
        sum->in_git++;
    else if (!slot->last)
        sum->deleted++;
    else if (slot->arrived)
        sum->renamed++;
    else if (first)
        sum->modified++;
    else
        sum->created++;
    return true;
}

void net_count_add(NetCount *count, const char *path, const char *from, const Version *before,
                   const Version *after) {
    Counted spare;
    bool arrived = false;
    if (from) {
        Counted *source = find(count, from, mark_of(before), &spare);
        arrived = source->arrived || (source->first && !source->left);
        source->left |= arrived && !source->arrived;
        source->arrived = source->last = 0;
    }
    Counted *slot = find(count, path, from ? 0 : mark_of(before), &spare);
    slot->last = mark_of(after);
    slot->arrived |= arrived;
    if (slot == &spare)
        add_to_sum(slot, &count->beyond);
}

static int by_text(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

bool net_count_sum_up(NetCount *count, Message_process_changed *sum, Strings *paths) {
    count->beyond.id = sum->id;
    *sum = count->beyond;
    for (size_t i = 0; i < count->size; i++)
        if (count->slots[i].key)
            add_to_sum(&count->slots[i], sum);
    if (count->candidates.count)
        qsort(count->candidates.data, count->candidates.count, sizeof(char *), by_text);
    VEC_EACH (path, &count->candidates)
        if (paths->count < MAX_SHOWN &&
            add_to_sum(slot_of(count, key_of(*path)), &(Message_process_changed){0}))
            strings_add(paths, *path);
    sum->paths = strings_list(paths);
    return sum->created || sum->modified || sum->deleted || sum->renamed || sum->in_git;
}
