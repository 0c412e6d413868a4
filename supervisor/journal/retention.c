#include "supervisor/journal/retention.h"

#include "protocol/base/clock.h"
#include "supervisor/journal/content.h"
#include "supervisor/journal/format.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define TALLY_FILE "tally"
#define HOUR_MS ((uint64_t)3600 * 1000)
#define RETRY_MS 1000
#define BLOCK_BYTES 4096
/* Once content has filled the journal, changes that destroy nothing can still be logged. */
#define LOG_SLACK_BYTES MIB

/* A segment, as a sweep finds it. */
typedef struct Kept {
    char *path;                      /* WORKSPACE/SEGMENT */
    uint64_t used_ms;                /* the last use of any segment of its run */
    uint64_t bytes[SHELF_MOVED + 1]; /* with the log's for SHELF_NONE */
    bool needed;                     /* its run has a writer, or it is pinned */
    bool pinned;                     /* an unfinished undo needs it */
    bool unfinished;                 /* it is that undo's own */
} Kept;
typedef VEC(Kept) KeptList;

DIR *listing_open(int parent, const char *name) {
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? NULL : must(fdopendir(fd));
}

const struct dirent *listing_next(DIR *listing) {
    const struct dirent *item = NULL;
    while (listing && (item = readdir(listing)) &&
           (streq(item->d_name, ".") || streq(item->d_name, "..")))
        continue;
    return item;
}

static char *file_of(const Kept *kept, Shelf shelf) {
    return path_join(kept->path, shelf == SHELF_NONE ? LOG_FILE : shelf_name(shelf));
}

static uint64_t modified_ms(const struct stat *status) {
    return (uint64_t)version_of(status).modified_ns / 1000000;
}

static uint64_t moved_bytes(int folder, const Kept *kept) {
    AUTO_FREE char *path = xprintf("%s/%s/" MOVED_BYTES_FILE, kept->path, shelf_name(SHELF_MOVED));
    AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    uint64_t bytes;
    return fd >= 0 && read(fd, &bytes, sizeof(bytes)) == sizeof(bytes) ? bytes : 0;
}

static void measure(int folder, Kept *kept) {
    for (Shelf shelf = SHELF_NONE; shelf <= SHELF_LATER; shelf++) {
        AUTO_FREE char *path = file_of(kept, shelf);
        struct stat status;
        if (fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        kept->bytes[shelf] = (uint64_t)status.st_blocks * 512;
        if (shelf != SHELF_NONE)
            continue;
        AUTO_CLOSE int log = openat(folder, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        kept->bytes[shelf] += BLOCK_BYTES; /* the folder */
        kept->used_ms = modified_ms(&status);
        kept->needed |= flock(log, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    }
    kept->bytes[SHELF_MOVED] = moved_bytes(folder, kept);
}

static bool expired(const Retention *retention, uint64_t used_ms) {
    return used_ms + retention->keep_ms < clock_wall_ms();
}

static bool is_of(const Kept *kept, const char *run) {
    return run && strncmp(path_name(kept->path), run, RUN_DIGITS) == 0;
}

/* An undo that is at work may need any segment of its workspace. One that was cut short needs its
 * own, to be rolled back, and that may be long in coming. */
static void find_segments(const Retention *retention, const char *workspace, KeptList *all) {
    AUTO(DIR) *listing = listing_open(retention->folder, workspace);
    if (!listing)
        return;
    char id[UNDOING_BYTES] = "";
    const bool undoing = readlinkat(dirfd(listing), UNDOING_FILE, id, sizeof(id) - 1) > 0;
    const bool at_work = undoing && flock(dirfd(listing), LOCK_SH | LOCK_NB) < 0;
    const Digest undo = digest_of(str(id));
    for (const struct dirent *item; (item = listing_next(listing));) {
        struct stat status;
        if (fstatat(dirfd(listing), item->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(status.st_mode)) {
            Kept kept = {path_join(workspace, item->d_name), modified_ms(&status)};
            kept.unfinished = undoing && is_of(&kept, undo.hex);
            kept.needed = kept.pinned = at_work || kept.unfinished;
            measure(retention->folder, vec_push(all, kept));
        } else if (!undoing && expired(retention, modified_ms(&status))) {
            unlinkat(dirfd(listing), item->d_name, 0);
        }
    }
}

static bool same_run(const Kept *a, const Kept *b) {
    const size_t length = (size_t)(path_name(a->path) - a->path) + RUN_DIGITS;
    return strncmp(a->path, b->path, length) == 0;
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const Kept *)a)->path, ((const Kept *)b)->path);
}

static int by_use(const void *left, const void *right) {
    const Kept *a = left, *b = right;
    return a->used_ms == b->used_ms ? by_path(a, b) : a->used_ms < b->used_ms ? -1 : 1;
}

/* Oldest run first. A run's log goes whole or not at all, lest half of it be undone as the whole.
 */
static void find_all(const Retention *retention, KeptList *all) {
    AUTO(DIR) *listing = listing_open(retention->folder, ".");
    for (const struct dirent *item; (item = listing_next(listing));)
        if (item->d_name[strspn(item->d_name, "0123456789abcdef")] == '\0' ||
            streq(item->d_name, JOURNAL_VACATED))
            find_segments(retention, item->d_name, all);
    if (!all->count)
        return;
    qsort(all->data, all->count, sizeof(Kept), by_path);
    for (size_t first = 0, end; first < all->count; first = end) {
        Kept run = all->data[first];
        for (end = first + 1; end < all->count && same_run(&run, &all->data[end]); end++) {
            run.used_ms = MAX(run.used_ms, all->data[end].used_ms);
            run.needed |= all->data[end].needed;
        }
        for (size_t i = first; i < end; i++) {
            all->data[i].used_ms = run.used_ms;
            all->data[i].needed = run.needed;
        }
    }
    qsort(all->data, all->count, sizeof(Kept), by_use);
}

/* Each returns the bytes that it has freed. */
static uint64_t empty_shelf(int folder, Kept *kept, Shelf shelf) {
    AUTO_FREE char *path = file_of(kept, shelf);
    const uint64_t held = kept->bytes[shelf];
    if (kept->pinned)
        return 0;
    if (!kept->needed) {
        kept->bytes[shelf] = unlinkat(folder, path, 0) == 0 ? 0 : held;
        return held - kept->bytes[shelf];
    }
    /* Its writer goes on appending. */
    AUTO_CLOSE int fd = openat(folder, path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    const off_t end = lseek(fd, 0, SEEK_END);
    const ShelfFloor floor = (ShelfFloor)end;
    struct stat status;
    if (end > BLOCK_BYTES && content_write(fd, 0, (Str){(const char *)&floor, sizeof(floor)}) &&
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, BLOCK_BYTES, end - BLOCK_BYTES) ==
            0 &&
        fstat(fd, &status) == 0)
        kept->bytes[shelf] = MIN(held, (uint64_t)status.st_blocks * 512);
    return held - kept->bytes[shelf];
}

static uint64_t empty_first_shelves(int folder, Kept *kept) {
    AUTO_FREE char *path = file_of(kept, SHELF_MOVED);
    AUTO(DIR) *listing = kept->pinned ? NULL : listing_open(folder, path);
    for (const struct dirent *item; listing && (item = listing_next(listing));)
        unlinkat(dirfd(listing), item->d_name, 0);
    const bool emptied = listing && unlinkat(folder, path, AT_REMOVEDIR) == 0;
    const uint64_t freed = emptied ? kept->bytes[SHELF_MOVED] : 0;
    kept->bytes[SHELF_MOVED] -= freed;
    return freed + empty_shelf(folder, kept, SHELF_FIRST);
}

static uint64_t remove_segment(int folder, Kept *kept) {
    uint64_t freed = empty_shelf(folder, kept, SHELF_LATER);
    freed += empty_first_shelves(folder, kept);
    freed += empty_shelf(folder, kept, SHELF_NONE);
    unlinkat(folder, kept->path, AT_REMOVEDIR);
    return freed;
}

static uint64_t first_bytes(const Kept *kept) {
    return kept->bytes[SHELF_FIRST] + kept->bytes[SHELF_MOVED];
}

/* Makes room for `wanted` bytes, and an eighth more so that the next sweep is far off. It evicts
 * nothing for what would not fit anyway. */
static void sweep(Retention *retention, uint64_t wanted, Shelf shelf, const char *run) {
    const int folder = retention->folder;
    const uint64_t counted = retention->tally->bytes, max = retention->max_bytes;
    KeptList all = {0};
    uint64_t total = 0, spare = 0;
    bool counts_all = true;
    find_all(retention, &all);
    VEC_EACH (kept, &all) {
        if (!kept->needed && !is_of(kept, run) && expired(retention, kept->used_ms))
            remove_segment(folder, kept);
        /* An undo may pass the limit, and must not stop all other work meanwhile. */
        counts_all &= !kept->unfinished;
        if (kept->unfinished)
            continue;
        const uint64_t first = first_bytes(kept);
        total += kept->bytes[SHELF_NONE] + first + kept->bytes[SHELF_LATER];
        if (kept->pinned)
            continue;
        spare += kept->bytes[SHELF_LATER];
        if (shelf != SHELF_LATER && !is_of(kept, run))
            spare += first + (kept->needed ? 0 : kept->bytes[SHELF_NONE]);
    }
    if (wanted && total + wanted > max && total - spare + wanted <= max) {
        /* An undo can leave more than fits. That must go anyway, and need not take all older runs
         * with it. */
        VEC_EACH (kept, &all)
            if (shelf != SHELF_LATER && !is_of(kept, run) && first_bytes(kept) + wanted > max)
                total -= empty_first_shelves(folder, kept);
        VEC_EACH (kept, &all)
            if (total + wanted > max - max / 8)
                total -= empty_shelf(folder, kept, SHELF_LATER);
        const bool more = shelf != SHELF_LATER && total + wanted > max;
        const Kept *last = NULL;
        VEC_EACH (kept, &all) {
            if (!more || is_of(kept, run))
                continue;
            if (total + wanted <= max - max / 8 && !(last && same_run(last, kept)))
                break;
            total -=
                kept->needed ? empty_first_shelves(folder, kept) : remove_segment(folder, kept);
            last = kept;
        }
    }
    /* Other writers have gone on counting meanwhile. */
    retention->tally->bytes += total - counted;
    retention->tally->swept_ms = counts_all ? clock_wall_ms() : 0;
    VEC_EACH (kept, &all)
        free(kept->path);
    vec_clear(&all);
}

/* One sweep at a time. The lock is on a descriptor of its own, since `folder` may be shared. */
static void sweep_alone(Retention *retention, uint64_t wanted, Shelf shelf, const char *run) {
    AUTO_CLOSE int lock = openat(retention->folder, TALLY_FILE, O_RDONLY | O_CLOEXEC);
    flock(lock, LOCK_EX);
    sweep(retention, wanted, shelf, run);
}

bool retention_open(Retention *retention, Error *error) {
    if (!retention->tally) {
        AUTO_CLOSE int fd =
            openat(retention->folder, TALLY_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        /* A store into a page that has no block yet would end the process on a full disk. */
        if (fd < 0 || (errno = posix_fallocate(fd, 0, sizeof(Tally))))
            return error_errno(error, "cannot write the journal");
        void *mapped = mmap(NULL, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (mapped == MAP_FAILED)
            return error_errno(error, "cannot map the journal's tally");
        retention->tally = mapped;
    }
    if (clock_wall_ms() - retention->tally->swept_ms > MIN(HOUR_MS, retention->keep_ms))
        sweep_alone(retention, 0, SHELF_NONE, NULL);
    return true;
}

void retention_close(Retention *retention) {
    if (retention->tally)
        munmap(steal(&retention->tally), sizeof(Tally));
    close_fd(&retention->folder);
}

static bool fits(const Retention *retention, uint64_t bytes, uint64_t max) {
    return bytes <= max && retention->tally->bytes <= max - bytes;
}

bool retention_take(Retention *retention, uint64_t bytes, Shelf shelf, const char *run) {
    const uint64_t max = retention->max_bytes;
    const uint64_t most = max + (shelf == SHELF_NONE ? LOG_SLACK_BYTES : 0);
    /* A journal that is full must not cost a sweep for each file. */
    const bool hopeless = shelf != SHELF_FIRST && retention->failed_ms &&
                          clock_ms() - retention->failed_ms < RETRY_MS &&
                          (shelf == SHELF_LATER || fits(retention, bytes, most));
    if (bytes <= max && !fits(retention, bytes, max) && !hopeless) {
        sweep_alone(retention, bytes, shelf, run);
        if (!fits(retention, bytes, max) && bytes < max / 8)
            retention->failed_ms = clock_ms();
    }
    if (!fits(retention, bytes, most))
        return false;
    retention->tally->bytes += bytes;
    return true;
}
