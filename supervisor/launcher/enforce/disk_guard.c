#include "supervisor/launcher/enforce/disk_guard.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define RESERVE_FILE "reserve"
#define MAX_FLOOR (256 * MIB)
#define MAX_RESERVE (16 * MIB)
#define FULL_BELOW (256 * KIB)
/* The home is measured each time the disk has lost this part of the home's limit. */
#define MEASURE_STEPS 16
#define FASTEST_BYTES_PER_MS (4 * MIB)
#define BUSY_LOOK_MS 10
#define QUIET_LOOK_MS 50
#define SLOWEST_LOOK_MS 1000

uint64_t disk_guard_free_bytes(const DiskGuard *guard) {
    struct statfs disk;
    return fstatfs(guard->reserve, &disk) == 0 && disk.f_blocks
               ? disk.f_bavail * (uint64_t)disk.f_frsize
               : UINT64_MAX / 2;
}

static void fill_reserve(const DiskGuard *guard) {
    const uint64_t wanted = MIN(guard->floor / 2, MAX_RESERVE);
    struct stat status;
    struct rlimit largest;
    if (guard->free_bytes > guard->floor + wanted && fstat(guard->reserve, &status) == 0 &&
        (uint64_t)status.st_size < wanted && getrlimit(RLIMIT_FSIZE, &largest) == 0 &&
        largest.rlim_cur >= wanted)
        fallocate(guard->reserve, 0, 0, (off_t)wanted);
}

/* By halves, in case a writer is left that takes the first. */
static void release_reserve(DiskGuard *guard) {
    struct stat status;
    if (disk_guard_free_bytes(guard) < FULL_BELOW && fstat(guard->reserve, &status) == 0 &&
        ftruncate(guard->reserve, status.st_size / 2) == 0)
        guard->free_bytes = disk_guard_free_bytes(guard);
}

void disk_guard_open(DiskGuard *guard, const char *home, uint64_t home_limit) {
    AUTO_FREE char *homes = path_parent(home);
    AUTO_FREE char *reserve = path_join(homes, RESERVE_FILE);
    struct statfs disk = {0};
    *guard = (DiskGuard){.home = home,
                         .home_limit = home_limit,
                         .reserve = open(reserve, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)};
    if (guard->reserve < 0) /* the disk is full already */
        guard->reserve = open(homes, O_PATH | O_CLOEXEC);
    fstatfs(guard->reserve, &disk);
    guard->in_memory = disk.f_type == TMPFS_MAGIC;
    guard->floor = MIN(disk.f_blocks * (uint64_t)disk.f_frsize / 8, MAX_FLOOR);
    guard->free_bytes = disk_guard_free_bytes(guard);
    fill_reserve(guard);
    guard->free_when_measured = guard->free_bytes = disk_guard_free_bytes(guard);
}

static uint64_t measure(const char *home) {
    AUTO_FREE char *layers = xprintf("%s.layers", home);
    uint64_t bytes = 0;
    FTS *walk = fts_open((char *[]){(char *)home, layers, NULL},
                         FTS_PHYSICAL | FTS_XDEV | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        const struct stat *status = entry->fts_statp;
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
            bytes += (uint64_t)status->st_blocks * 512 /
                     (entry->fts_info == FTS_F ? MAX(status->st_nlink, 1) : 1);
    }
    if (walk)
        fts_close(walk);
    return bytes;
}

/* Whether it is over its limit, and larger than it was. */
static bool home_overflows(DiskGuard *guard) {
    const uint64_t before = guard->home_bytes;
    const uint64_t step = before > guard->home_limit ? MIB : guard->home_limit / MEASURE_STEPS;
    guard->free_when_measured = MAX(guard->free_when_measured, guard->free_bytes);
    if (guard->free_when_measured - guard->free_bytes < step)
        return false;
    guard->free_when_measured = guard->free_bytes;
    guard->home_bytes = measure(guard->home);
    return guard->home_bytes > MAX(guard->home_limit, before);
}

static bool wrote_much(const DiskWriters *writers) {
    VEC_EACH (writer, writers)
        if (writer->bytes >= MIB)
            return true;
    return false;
}

/* The first call notes what each process has written, and the next kills those that went on. */
static void stop_writers(DiskGuard *guard, uint64_t *kills) {
    DiskWriters before = guard->writers;
    guard->writers = (DiskWriters){0};
    writers_list(&guard->writers, guard->in_memory);
    const bool killed = guard->suspects && writers_kill(&before, &guard->writers);
    *kills += killed;
    guard->suspects = !killed;
    if (wrote_much(&guard->writers))
        release_reserve(guard);
    vec_clear(&before);
}

uint64_t disk_guard_look(DiskGuard *guard) {
    const uint64_t before = guard->free_bytes;
    guard->free_bytes = disk_guard_free_bytes(guard);
    const bool shrinks = guard->free_bytes < before;
    if (shrinks && guard->free_bytes < guard->floor)
        stop_writers(guard, &guard->kills_for_disk);
    else if (home_overflows(guard))
        stop_writers(guard, &guard->kills_for_home);
    else if (guard->free_bytes >= guard->floor && guard->home_bytes <= guard->home_limit)
        guard->suspects = false;
    const uint64_t on_disk = guard->free_bytes - MIN(guard->floor, guard->free_bytes);
    const uint64_t in_home = guard->home_limit - MIN(guard->home_bytes, guard->home_limit);
    const uint64_t safe_ms = MIN(MIN(on_disk, in_home) / FASTEST_BYTES_PER_MS, SLOWEST_LOOK_MS);
    return MAX(safe_ms, shrinks ? BUSY_LOOK_MS : QUIET_LOOK_MS);
}

void disk_guard_settle(DiskGuard *guard, uint64_t free_before) {
    guard->free_bytes = disk_guard_free_bytes(guard);
    if (guard->home_bytes > guard->home_limit && guard->free_bytes > free_before)
        guard->home_bytes = measure(guard->home);
    home_overflows(guard);
    if (guard->free_bytes + FULL_BELOW < free_before)
        release_reserve(guard);
    else if (guard->free_bytes > free_before)
        fill_reserve(guard);
}

void disk_guard_close(DiskGuard *guard) {
    close_fd(&guard->reserve);
    vec_clear(&guard->writers);
}
