#include "auditd/db/writes.h"

#include "protocol/base/text.h"

/* SQLite's own layer takes less than 128 KiB at once. */
#define MAX_HELD_BYTES (120 * KIB)

#define GROWTH_BYTES (64 * (sqlite3_int64)KIB)
/* A log's header, which has its salts. A frame's header and its checksum are shorter. */
#define SAMPLE_BYTES 32

/* How a write began. */
typedef struct Sample {
    sqlite3_int64 at;
    int size; /* 0 for none */
    char bytes[SAMPLE_BYTES];
} Sample;

/* It lies behind what SQLite's own layer keeps about the file. */
typedef struct Layer {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *below;
    uint64_t count;
    sqlite3_int64 size; /* the file is no shorter */
    Buf held;           /* written as far as SQLite knows */
    sqlite3_int64 held_at;
    Sample header, last;
} Layer;

static sqlite3_vfs below;

static Layer *layer_of(sqlite3_file *file) {
    return (Layer *)((char *)file + below.szOsFile);
}

static int write_counted(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset) {
    Layer *layer = layer_of(file);
    layer->count++;
    return layer->below->xWrite(file, bytes, size, offset);
}

/*
 * A log grows by whole stretches of zeros, which SQLite takes for no frames. So few commits have to
 * sync a new size, and the kernel keeps the file in large pieces, which it writes out much faster.
 * If there is no room for that, there may still be for the commit itself.
 */
static void grow(sqlite3_file *file, sqlite3_int64 end) {
    Layer *layer = layer_of(file);
    const sqlite3_int64 stretch = (end - 1) / GROWTH_BYTES * GROWTH_BYTES;
    if (end <= layer->size || layer->below->xFileSize(file, &layer->size) != SQLITE_OK ||
        stretch < layer->size)
        return;
    AUTO_FREE char *zeros = xalloc(GROWTH_BYTES);
    write_counted(file, zeros, GROWTH_BYTES, stretch);
}

/* A failure fails the transaction that wrote these bytes, if that is still open. */
static int release(sqlite3_file *file) {
    Layer *layer = layer_of(file);
    const int size = (int)layer->held.len;
    if (size == 0)
        return SQLITE_OK;
    grow(file, layer->held_at + size);
    int result = write_counted(file, layer->held.data, size, layer->held_at);
    layer->last = (Sample){layer->held_at, result == SQLITE_OK ? MIN(size, SAMPLE_BYTES) : 0};
    memcpy(layer->last.bytes, layer->held.data, (size_t)layer->last.size);
    if (layer->held_at == 0)
        layer->header = layer->last;
    layer->held.len = 0;
    return result;
}

static int write_held(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset) {
    Layer *layer = layer_of(file);
    if (offset != layer->held_at + (sqlite3_int64)layer->held.len ||
        layer->held.len + (size_t)size > MAX_HELD_BYTES) {
        int result = release(file);
        if (result != SQLITE_OK)
            return result;
        layer->held_at = offset;
    }
    buf_put(&layer->held, (Str){bytes, (size_t)size});
    return SQLITE_OK;
}

static int read_back(sqlite3_file *file, void *into, int size, sqlite3_int64 offset) {
    const Layer *layer = layer_of(file);
    bool overlaps =
        offset + size > layer->held_at && offset < layer->held_at + (sqlite3_int64)layer->held.len;
    return (overlaps ? release(file) : SQLITE_OK) ?: layer->below->xRead(file, into, size, offset);
}

static int truncate_counted(sqlite3_file *file, sqlite3_int64 size) {
    Layer *layer = layer_of(file);
    int result = release(file);
    layer->count++;
    layer->size = 0;
    if (size < layer->header.size)
        layer->header.size = 0;
    if (size < layer->last.at + layer->last.size)
        layer->last.size = 0;
    return result ?: layer->below->xTruncate(file, size);
}

static int sync_all(sqlite3_file *file, int flags) {
    return release(file) ?: layer_of(file)->below->xSync(file, flags);
}

static int measure(sqlite3_file *file, sqlite3_int64 *size) {
    return release(file) ?: layer_of(file)->below->xFileSize(file, size);
}

/* What is still held was never committed. */
static int close_file(sqlite3_file *file) {
    buf_clear(&layer_of(file)->held);
    return layer_of(file)->below->xClose(file);
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                     int *granted) {
    int result = below.xOpen(vfs, name, file, flags, granted);
    if (result != SQLITE_OK || !(flags & SQLITE_OPEN_READWRITE))
        return result;
    Layer *layer = layer_of(file);
    *layer = (Layer){*file->pMethods, file->pMethods};
    layer->methods.xWrite = flags & SQLITE_OPEN_WAL ? write_held : write_counted;
    layer->methods.xRead = read_back;
    layer->methods.xTruncate = truncate_counted;
    layer->methods.xSync = sync_all;
    layer->methods.xFileSize = measure;
    layer->methods.xClose = close_file;
    file->pMethods = &layer->methods;
    return SQLITE_OK;
}

void writes_install(sqlite3_vfs *vfs) {
    below = *vfs;
    vfs->szOsFile += sizeof(Layer);
    vfs->xOpen = open_file;
}

static bool has_layer(sqlite3_file *file) {
    return file && file->pMethods == &layer_of(file)->methods;
}

uint64_t writes_count(sqlite3_file *file) {
    return has_layer(file) ? layer_of(file)->count : 0;
}

/* A disk that cannot be read shows as that, at the next commit. */
static bool is_in_place(sqlite3_file *file, const Sample *sample) {
    char bytes[SAMPLE_BYTES];
    if (sample->size == 0)
        return true;
    int result = layer_of(file)->below->xRead(file, bytes, sample->size, sample->at);
    return result == SQLITE_OK ? memcmp(bytes, sample->bytes, (size_t)sample->size) == 0
                               : result != SQLITE_IOERR_SHORT_READ;
}

bool writes_are_in_place(sqlite3_file *journal) {
    return !has_layer(journal) || (is_in_place(journal, &layer_of(journal)->header) &&
                                   is_in_place(journal, &layer_of(journal)->last));
}
