/* The format is in gitformat-index(5). All numbers are big-endian. */
#include "supervisor/launcher/plan/git_index.h"

#include <endian.h>
#include <limits.h>

#define HEADER_BYTES 12
#define MODE_AT 24
#define SIZE_AT 36
#define HASH_AT 40
#define FLAG_EXTENDED 0x4000
#define NAME_LENGTH_BITS 0xfff

typedef struct IndexEntry {
    const char *name;
    uint32_t mode, size;
} IndexEntry;

typedef struct IndexReader {
    Str rest;
    size_t hash_bytes;
    uint32_t version, left;
    char name[PATH_MAX]; /* version 4 gives only what differs from the name before */
    size_t name_length;
} IndexReader;

static uint32_t u32_at(const char *at) {
    uint32_t value;
    memcpy(&value, at, sizeof(value));
    return be32toh(value);
}

/* The next `count` bytes, or NULL. */
static const char *take(Str *rest, uint64_t count) {
    if (count > rest->len)
        return NULL;
    *rest = (Str){rest->data + count, rest->len - count};
    return rest->data - count;
}

static bool reader_open(IndexReader *reader, Str index, size_t hash_bytes) {
    const char *header = take(&index, HEADER_BYTES);
    if (!header || memcmp(header, "DIRC", 4) != 0 || index.len < hash_bytes)
        return false;
    *reader = (IndexReader){
        {index.data, index.len - hash_bytes}, hash_bytes, u32_at(header + 4), u32_at(header + 8)};
    return reader->version >= 2 && reader->version <= 4;
}

static bool shorten_name(IndexReader *reader) {
    size_t count = 0;
    for (const char *byte; count < PATH_MAX && (byte = take(&reader->rest, 1)); count++) {
        count = count << 7 | (*byte & 0x7f);
        if (*byte & 0x80)
            continue;
        if (count > reader->name_length)
            return false;
        reader->name_length -= count;
        return true;
    }
    return false;
}

static bool reader_next(IndexReader *reader, IndexEntry *entry) {
    Str *rest = &reader->rest;
    const char *start = reader->left ? take(rest, HASH_AT + reader->hash_bytes + 2) : NULL;
    if (!start)
        return false;
    const uint32_t flags = u32_at(rest->data - 4) & 0xffff;
    if (flags & FLAG_EXTENDED && !take(rest, 2))
        return false;
    if (reader->version < 4)
        reader->name_length = 0;
    else if (!shorten_name(reader))
        return false;
    const size_t length = strnlen(rest->data, rest->len), fixed = (size_t)(rest->data - start);
    const char *name = take(rest, length + (reader->version < 4 ? 8 - (fixed + length) % 8 : 1));
    if (!name || reader->name_length + length >= PATH_MAX)
        return false;
    memcpy(reader->name + reader->name_length, name, length);
    reader->name[reader->name_length += length] = '\0';
    *entry = (IndexEntry){reader->name, u32_at(start + MODE_AT), u32_at(start + SIZE_AT)};
    if (MIN(reader->name_length, NAME_LENGTH_BITS) != (flags & NAME_LENGTH_BITS))
        return false;
    reader->left--;
    return true;
}

/* After the last entry. False unless the extensions end where the file's checksum begins. */
static bool find_link(IndexReader *reader, Str *link) {
    for (const char *header; !reader->left && (header = take(&reader->rest, 8));) {
        const Str body = {reader->rest.data, u32_at(header + 4)};
        if (!take(&reader->rest, body.len))
            return false;
        if (memcmp(header, "link", 4) == 0)
            *link = body;
    }
    return !reader->left && !reader->rest.len;
}

/* An EWAH bitmap, read a bit at a time. Each marker word counts a run of words that are all ones or
 * all zeros, and then the literal words that follow it. */
typedef struct Bitmap {
    Str words;
    uint64_t run, literals, word;
    bool ones;
    unsigned bits; /* that are left in `word` */
} Bitmap;

static Bitmap bitmap_take(Str *rest) {
    const char *header = take(rest, 8);
    const uint64_t bytes = header ? (uint64_t)u32_at(header + 4) * 8 : 0;
    const char *words = take(rest, bytes + 4);
    return (Bitmap){{words, words ? bytes : 0}};
}

static bool bitmap_next(Bitmap *bitmap) {
    while (!bitmap->bits) {
        const char *at = bitmap->run ? NULL : take(&bitmap->words, 8);
        const uint64_t word = at ? (uint64_t)u32_at(at) << 32 | u32_at(at + 4) : 0;
        if (bitmap->run) {
            bitmap->run--;
            bitmap->word = bitmap->ones ? UINT64_MAX : 0;
            bitmap->bits = 64;
        } else if (!at) {
            return false;
        } else if (bitmap->literals) {
            bitmap->literals--;
            bitmap->word = word;
            bitmap->bits = 64;
        } else {
            *bitmap = (Bitmap){bitmap->words, word >> 1 & UINT32_MAX, word >> 33, .ones = word & 1};
        }
    }
    const bool set = bitmap->word & 1;
    bitmap->word >>= 1;
    bitmap->bits--;
    return set;
}

typedef struct Lookup {
    Tracked *files;
    size_t count;
} Lookup;

static int compare_name(const void *name, const void *file) {
    return strcmp(name, ((const Tracked *)file)->name);
}

/* The first to name a file counts. */
static void note(Lookup lookup, const char *name, const IndexEntry *entry) {
    Tracked *file = bsearch(name, lookup.files, lookup.count, sizeof(*file), compare_name);
    if (file && !file->mode)
        *file = (Tracked){file->name, entry->mode, entry->size};
}

/* A split index begins with an entry, nameless, for each one of the shared index that it replaces.
 */
static void find_in_shared(Lookup lookup, Str index, size_t hash_bytes, Str link,
                           SharedIndexReader *read_shared, void *context) {
    const char *hash = take(&link, hash_bytes);
    SCOPED(Buf) name = {0};
    IndexReader own, shared;
    IndexEntry entry, replacement;
    if (!hash)
        return;
    buf_puts(&name, "sharedindex.");
    for (size_t i = 0; i < hash_bytes; i++)
        buf_printf(&name, "%02x", (unsigned char)hash[i]);
    Bitmap deleted = bitmap_take(&link);
    Bitmap replaced = bitmap_take(&link);
    if (!reader_open(&own, index, hash_bytes) ||
        !reader_open(&shared, read_shared(context, buf_text(&name)), hash_bytes))
        return;
    while (reader_next(&shared, &entry)) {
        const bool is_replaced = bitmap_next(&replaced) && reader_next(&own, &replacement);
        if (!bitmap_next(&deleted))
            note(lookup, entry.name, is_replaced ? &replacement : &entry);
    }
}

/* The file does not say which hash it uses, but only one lets it be read to its end. */
void git_index_find(Str index, SharedIndexReader *read_shared, void *context, Tracked *files,
                    size_t count) {
    static const size_t hash_bytes[] = {20, 32};
    const Lookup lookup = {files, count};
    for (size_t i = 0; count && i < COUNT(hash_bytes); i++) {
        IndexReader reader;
        IndexEntry entry;
        Str link = {0};
        if (!reader_open(&reader, index, hash_bytes[i]))
            return;
        while (reader_next(&reader, &entry))
            note(lookup, entry.name, &entry);
        if (find_link(&reader, &link)) {
            find_in_shared(lookup, index, hash_bytes[i], link, read_shared, context);
            return;
        }
        for (size_t at = 0; at < count; at++)
            files[at] = (Tracked){files[at].name};
    }
}
