#include "protocol/json/duplicate.h"

#define FEW_MEMBERS 4
#define STACK_SLOTS 256
#define PROBES_PER_KEY 8

typedef struct Slot {
    uint32_t hash;
    uint32_t key; /* its distance from the object, or 0 */
} Slot;

static const Json *find_by_pairs(const Json *object) {
    JSON_EACH_MEMBER (key, value, object)
        for (const Json *earlier = object + 1; earlier < key; earlier += 1 + earlier[1].span)
            if ((key->escaped || earlier->escaped ||
                 (key->len == earlier->len && key->data[1] == earlier->data[1])) &&
                json_string_compare(key, earlier) == 0)
                return key;
    return NULL;
}

static const Json *find_by_sorting(const Json *object) {
    AUTO_FREE const Json **keys = json_sorted_keys(object);
    for (size_t i = 1; i < object->count; i++)
        if (json_string_compare(keys[i - 1], keys[i]) == 0)
            return MAX(keys[i - 1], keys[i]);
    return NULL;
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

uint32_t json_hash_key(Str bytes) {
    uint64_t hash = bytes.len, word;
    for (; bytes.len >= 8; bytes.data += 8, bytes.len -= 8) {
        memcpy(&word, bytes.data, 8);
        hash = mix(hash, word);
    }
    for (word = 0; bytes.len > 0; bytes.len--)
        word = word << 8 | (unsigned char)*bytes.data++;
    return (uint32_t)mix(mix(hash, word), 0);
}

/* Keys can be chosen to collide. Then sorting takes over, which no choice of keys makes slow. */
static const Json *find_by_hash(const Json *object, Slot *slots, size_t slot_count, Buf *scratch) {
    size_t probes_left = (size_t)object->count * PROBES_PER_KEY;
    memset(slots, 0, slot_count * sizeof(Slot));
    JSON_EACH_MEMBER (key, value, object) {
        uint32_t hash = json_hash_key(key->escaped ? json_string(key, scratch)
                                                   : (Str){key->data + 1, key->len - 2});
        size_t at = hash & (slot_count - 1);
        for (; slots[at].key; at = (at + 1) & (slot_count - 1)) {
            if (slots[at].hash == hash && json_string_compare(key, object + slots[at].key) == 0)
                return key;
            size_t cost = slots[at].hash == hash ? 1 + key->len / 8 : 1;
            if (cost > probes_left)
                return find_by_sorting(object);
            probes_left -= cost;
        }
        slots[at] = (Slot){hash, (uint32_t)(key - object)};
    }
    return NULL;
}

const Json *json_find_duplicate(const Json *object) {
    if (object->count <= FEW_MEMBERS)
        return find_by_pairs(object);
    size_t slot_count = 32;
    while (slot_count < (size_t)object->count * 2)
        slot_count *= 2;
    Slot near[STACK_SLOTS];
    AUTO_FREE Slot *far =
        slot_count > STACK_SLOTS ? xrealloc(NULL, slot_count, sizeof(Slot)) : NULL;
    SCOPED(Buf) scratch = {0};
    return find_by_hash(object, far ?: near, slot_count, &scratch);
}
