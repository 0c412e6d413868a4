#include "auditd/db/writes.h"

#include "protocol/base/text.h"

/* SQLite's own layer takes less than 128 KiB at once. */
#define MAX_HELD_BYTES (120 * KIB)

/* It lies behind what SQLite's own layer keeps about the file. */
typedef struct Layer {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *below;
    uint64_t count;
    Buf held; /* written as far as SQLite knows */
    sqlite3_int64 held_at;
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

/* A failure fails the transaction that wrote these bytes, if that is still open. */
static int release(sqlite3_file *file) {
    Layer *layer = layer_of(file);
    int result = layer->held.len == 0
                     ? SQLITE_OK
                     : write_counted(file, layer->held.data, (int)layer->held.len, layer->held_at);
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
    layer_of(file)->count++;
    return release(file) ?: layer_of(file)->below->xTruncate(file, size);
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

uint64_t writes_count(sqlite3_file *file) {
    return file && file->pMethods == &layer_of(file)->methods ? layer_of(file)->count : 0;
}
