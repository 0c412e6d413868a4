#include "auditd/query/feed/feed.h"

void feed_walk_clear(FeedWalk *walk) {
    buf_clear(&walk->bytes);
    buf_clear(&walk->joined);
}

static bool is_same_record(const Entry *a, const Entry *b) {
    return a->group == b->group && a->seq == b->seq && a->tag == b->tag;
}

/* Parts come by offset. A second delivery may have been cut elsewhere, so they can overlap. Returns
 * whether the record has just become whole, or torn. */
static bool join(FeedWalk *walk, const Entry *entry) {
    Str text = buf_str(&walk->bytes);
    Buf *joined = &walk->joined;
    size_t offset = entry->part.offset;
    bool goes_on = is_same_record(entry, &walk->last_part);
    if (!goes_on)
        buf_resize(joined, 0);
    walk->torn = goes_on && entry->part.of != walk->last_part.part.of;
    walk->last_part = *entry;
    if (offset > joined->len || walk->torn)
        return walk->torn;
    size_t known = MIN(joined->len - offset, text.len);
    walk->torn = memcmp(buf_text(joined) + offset, text.data, known) != 0;
    buf_put(joined, (Str){text.data + known, text.len - known});
    return walk->torn || (known < text.len && joined->len == entry->part.of);
}

bool walk_next(FeedWalk *walk, bool *more, Error *error) {
    const Entry *entry;
    do {
        walk->torn = false;
        if (!sorter_next(walk->sorter, &entry, error))
            return false;
        if (!(*more = entry))
            return true;
        walk->entry = *entry;
        walk->text = str("");
        if (entry->type == ENTRY_HASHED || entry->type == ENTRY_TAKEN) {
            walk->entry.type = entry->type == ENTRY_TAKEN ? ENTRY_TAKEN : ENTRY_WHOLE;
            walk->leaf = entry->leaf;
            return true;
        }
        if (!spool_get(walk->spool, entry->text, &walk->bytes, error))
            return false;
    } while (entry->type == ENTRY_PART && !join(walk, entry));
    walk->text = buf_str(entry->type == ENTRY_PART ? &walk->joined : &walk->bytes);
    if (entry->type < ENTRY_EDGE) {
        walk->entry.type = ENTRY_WHOLE;
        walk->leaf = leaf_hash(walk->text);
    }
    return true;
}
