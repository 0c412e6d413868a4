#include "supervisor/journal/snapshot.h"

#include "supervisor/journal/content.h"
#include "supervisor/journal/inventory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

#define REMEMBERED 65536
#define SECOND_NS ((int64_t)1000000000)
/* Where git looks for a NUL, to call a file binary. */
#define SNIFF_BYTES 8000

typedef struct Remembered {
    Version version;
    bool trusted; /* a later write would have changed its times */
} Remembered;

void snapshots_clear(Snapshots *snapshots) {
    free(steal(&snapshots->remembered));
    buf_clear(&snapshots->bytes);
}

static Remembered *slot_of(Snapshots *snapshots, const Version *version) {
    if (!snapshots->remembered)
        snapshots->remembered = xalloc(REMEMBERED * sizeof(Remembered));
    return &snapshots->remembered[version->inode % REMEMBERED];
}

static bool same_stamp(const Version *a, const Version *b) {
    return a->inode == b->inode && a->mode == b->mode && a->size == b->size &&
           a->modified_ns == b->modified_ns && a->changed_ns == b->changed_ns;
}

/* File times advance in ticks, and on some file systems in steps of two seconds. */
static bool tick_has_passed(const Version *version) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    const int64_t step = version->changed_ns % SECOND_NS ? 0 : 2 * SECOND_NS;
    return version->changed_ns + step < now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* Hashes it, if it is not too large. A small file or a link is left in `bytes`. */
static bool take_in(Snapshots *snapshots, const JournalPlace *place, int fd, Version *version) {
    Buf *bytes = &snapshots->bytes;
    if (version->size > SMALL_BYTES)
        return version->size > HASHED_BYTES || content_hash(fd, 0, version);
    buf_resize(bytes, 0);
    if (S_ISLNK(version->mode)) {
        ssize_t length =
            readlinkat(place->parent, place->name, buf_reserve(bytes, PATH_MAX), PATH_MAX);
        if (length < 0)
            return false;
        buf_resize(bytes, (size_t)length);
        version->size = bytes->len;
    } else if (!content_read(fd, 0, version->size, bytes)) {
        return false;
    }
    content_hash_bytes(buf_str(bytes), version);
    return true;
}

static bool shelve(Snapshots *snapshots, Shelf shelf, const JournalPlace *place, int fd,
                   Version *version, Error *error) {
    const bool small = version->size <= SMALL_BYTES;
    const uint64_t cost =
        small ? version->size : MIN(version->size, (uint64_t)place->status->st_blocks * 512);
    return !version->size ||
           segment_shelve(snapshots->segment, shelf, small ? &snapshots->bytes : NULL, fd, cost,
                          version, error);
}

static void share_content(Version *version, const Version *with) {
    version->shelf = with->shelf;
    version->offset = with->offset;
}

static bool before_once(Snapshots *snapshots, const JournalPlace *place, bool content,
                        Version *version, Error *error) {
    *version = place->status ? version_of(place->status) : (Version){0};
    if (!version_has_content(version))
        return true;
    const Remembered *known = slot_of(snapshots, version);
    bool own = known->trusted && same_stamp(&known->version, version);
    if (own)
        *version = known->version;
    if (version->shelf || (own && !content))
        return true;
    const bool opens = S_ISREG(version->mode) && version->size;
    AUTO_CLOSE int fd = opens ? content_open(place->parent, place->name) : -1;
    if ((opens && fd < 0) || !take_in(snapshots, place, fd, version)) {
        error_errno(error, "cannot read it");
        error->code = errno == EACCES ? ERROR_FORBIDDEN : ERROR_OTHER;
        return !content;
    }
    if (version->hashed && known->version.hashed && known->version.inode == version->inode &&
        version_same_content(&known->version, version)) {
        own = true;
        share_content(version, &known->version);
    }
    /* A version in between that finds no room is only evicted early. */
    return !content || version->shelf ||
           shelve(snapshots, own ? SHELF_LATER : SHELF_FIRST, place, fd, version, error) ||
           (own && error->code == ERROR_TOO_LARGE);
}

bool snapshot_before(Snapshots *snapshots, const JournalPlace *place, bool content,
                     Version *version, Error *error) {
    JournalPlace again = *place;
    struct stat status;
    for (int tries = 3; !before_once(snapshots, &again, content, version, error);) {
        /* Another process may have shortened or removed it since the caller looked. */
        if (error->code != ERROR_OTHER || --tries == 0)
            return false;
        const bool there = fstatat(place->parent, place->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
        if (!there && errno != ENOENT)
            return false;
        again.status = there ? &status : NULL;
    }
    return true;
}

/* Only a diff needs what a call left, and large programs and archives are not worth their copy. */
static bool worth_keeping(Snapshots *snapshots, int fd, const Version *version) {
    return version->size <= SMALL_BYTES ||
           (version->hashed && content_read(fd, 0, SNIFF_BYTES, &snapshots->bytes) &&
            !memchr(snapshots->bytes.data, 0, SNIFF_BYTES));
}

void snapshot_after(Snapshots *snapshots, const JournalPlace *place, int fd, const Version *before,
                    bool own, Version *version) {
    *version = version_of(place->status);
    const bool trusted = tick_has_passed(version);
    if (!version_has_content(version) || !take_in(snapshots, place, fd, version))
        return;
    if (version->hashed == before->hashed && version_same_content(version, before))
        share_content(version, before);
    else if (own && worth_keeping(snapshots, fd, version))
        shelve(snapshots, SHELF_LATER, place, fd, version, IGNORE_ERROR);
    if (own)
        *slot_of(snapshots, version) = (Remembered){*version, trusted};
}

void snapshot_inventory(Snapshots *snapshots, const char *folder, Version *version) {
    SCOPED(Buf) inventory = {0};
    Version with = *version;
    if (!inventory_take(folder, &inventory))
        return;
    buf_putc(&inventory, '\0'); /* so that an empty one is told from none */
    with.size = inventory.len;
    if (segment_shelve(snapshots->segment, SHELF_LATER, &inventory, -1, with.size, &with,
                       IGNORE_ERROR))
        *version = with;
}
