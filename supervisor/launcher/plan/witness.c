#include "supervisor/launcher/plan/witness.h"

#include "protocol/base/clock.h"
#include "protocol/base/map.h"

#include <errno.h>
#include <fcntl.h>

/* File times come from a coarse clock, so a second change within one step would not show. */
#define FINE_STEP_MS 20
#define WHOLE_SECONDS_STEP_MS 2000

/* It has no padding, so it is compared and stored as bytes. A path and its NUL follow each. */
typedef struct Witness {
    uint64_t listed, problem, device, inode, mode, seconds, nanoseconds;
} Witness;

static struct {
    Buf *out;
    Map paths, listings; /* to a Witness each */
} collected;

/* Inode numbers are reused, so a folder is also known by its birth. Whatever else has content that
 * matters is known by its last change, which no program can set. */
static Witness look(const char *path, bool listed, bool by_birth) {
    struct statx status;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
              STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return (Witness){listed, (uint64_t)errno};
    by_birth |= S_ISDIR(status.stx_mode) && !listed;
    const bool has_birth = status.stx_mask & STATX_BTIME;
    const struct statx_timestamp time = by_birth && has_birth ? status.stx_btime : status.stx_ctime;
    return (Witness){.listed = listed,
                     .device = (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
                     .inode = status.stx_ino,
                     .mode = status.stx_mode,
                     .seconds = (uint64_t)time.tv_sec,
                     .nanoseconds = time.tv_nsec};
}

static void put(Witness witness, const char *path) {
    buf_put(collected.out, (Str){(const char *)&witness, sizeof(witness)});
    buf_put(collected.out, (Str){path, strlen(path) + 1});
}

/* No path is like this one, so the plan is made again when it is next needed. */
static void put_doubt(void) {
    put((Witness){0}, "");
}

static const Witness *note(const char *path, bool listed) {
    Map *known = listed ? &collected.listings : &collected.paths;
    Witness *witness = map_get(known, str(path));
    if (witness)
        return witness;
    witness = NEW(Witness);
    const uint64_t now = clock_wall_ms();
    *witness = look(path, listed, false);
    map_put(known, str(path), witness);
    put(*witness, path);
    const uint64_t then = witness->seconds * 1000 + witness->nanoseconds / 1000000;
    if (MAX(now, then) - MIN(now, then) <=
        (witness->nanoseconds ? FINE_STEP_MS : WHOLE_SECONDS_STEP_MS))
        put_doubt();
    return witness;
}

void witnesses_collect(Buf *out) {
    map_free_values(&collected.paths);
    map_free_values(&collected.listings);
    collected.out = out;
}

void witness_path(const char *path, const struct stat *seen) {
    if (!collected.out)
        return;
    AUTO_FREE char *step = xstrdup(path);
    const Witness *last;
    char *end = step;
    do {
        end = strchrnul(end + 1, '/');
        *end = '\0';
        last = note(step, false);
        *end = path[end - step];
    } while (*end && S_ISDIR(last->mode));
    const bool exists = !*end && !last->problem;
    if (exists != (seen != NULL) || (seen && seen->st_ino != last->inode))
        put_doubt();
}

void witness_listing(const char *folder) {
    if (collected.out)
        note(folder, true);
}

bool witnesses_hold(Str witnesses) {
    Witness then;
    while (witnesses.len > sizeof(then)) {
        const char *path = witnesses.data + sizeof(then);
        const size_t size = sizeof(then) + strnlen(path, witnesses.len - sizeof(then)) + 1;
        if (size > witnesses.len)
            return false;
        memcpy(&then, witnesses.data, sizeof(then));
        const Witness now = look(path, then.listed, false);
        if (memcmp(&now, &then, sizeof(now)) != 0)
            return false;
        witnesses = (Str){witnesses.data + size, witnesses.len - size};
    }
    return witnesses.len == 0;
}

void witness_put_identity(Buf *out, const char *path) {
    const Witness witness = look(path, false, true);
    buf_put(out, (Str){(const char *)&witness, sizeof(witness)});
}
