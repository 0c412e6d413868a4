#include "supervisor/launcher/plan/witness.h"

#include "protocol/base/clock.h"
#include "protocol/base/map.h"

#include <errno.h>
#include <fcntl.h>

/* File times come from a coarse clock, so a second change within one step would not show. */
#define FINE_STEP_MS 20
#define WHOLE_SECONDS_STEP_MS 2000

typedef enum WitnessKind {
    WITNESS_PATH,
    WITNESS_NAME, /* of a plain file whose content does not matter */
    WITNESS_LISTING,
    WITNESS_NAME_COUNT,
} WitnessKind;

/* It has no padding, so it is compared and stored as bytes. */
typedef struct Witness {
    uint64_t kind, problem, device, inode, mode, owner, names, seconds, nanoseconds;
} Witness;

/* A path and its NUL follow each. After a folder's come `vouched` bytes of further records, which
 * are looked at only if that folder has changed. */
typedef struct WitnessRecord {
    Witness witness;
    uint64_t vouched;
} WitnessRecord;

typedef struct WitnessedFolder {
    Witness witness;
    Buf names;
} WitnessedFolder;

static struct {
    bool on, by_name;
    Buf records;
    Map paths, listings; /* to a Witness each */
    Map folders;         /* to a WitnessedFolder each */
    Strings variables;
    Buf walked; /* the last path noted, up to the step that ended the walk */
} collected;

/* Inode numbers are reused, so a folder is also known by its birth. Whatever else has content that
 * matters is known by its last change, which no program can set. */
static Witness look(const char *path, WitnessKind kind, bool by_birth) {
    const bool counts = kind == WITNESS_NAME_COUNT;
    struct statx status;
    if (statx(AT_FDCWD, path, (counts ? 0 : AT_SYMLINK_NOFOLLOW) | AT_NO_AUTOMOUNT,
              STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return (Witness){kind, (uint64_t)errno};
    by_birth |=
        counts || kind == WITNESS_NAME || (S_ISDIR(status.stx_mode) && kind != WITNESS_LISTING);
    const bool has_birth = status.stx_mask & STATX_BTIME;
    const struct statx_timestamp time = by_birth && has_birth ? status.stx_btime : status.stx_ctime;
    return (Witness){.kind = kind,
                     .device = (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
                     .inode = status.stx_ino,
                     .mode = status.stx_mode,
                     .owner = (uint64_t)status.stx_uid << 32 | status.stx_gid,
                     .names = counts && S_ISREG(status.stx_mode) ? status.stx_nlink : 0,
                     .seconds = (uint64_t)time.tv_sec,
                     .nanoseconds = time.tv_nsec};
}

static void put(Buf *out, Witness witness, Str path, Str vouched) {
    buf_put(out,
            (Str){(const char *)&(WitnessRecord){witness, vouched.len}, sizeof(WitnessRecord)});
    buf_put(out, path);
    buf_putc(out, '\0');
    buf_put(out, vouched);
}

/* No file is like this, so the plan is made again when it is next needed. */
static void put_doubt(const char *path) {
    put(&collected.records, (Witness){0}, str(path), str(NULL));
}

/* `now` is from before the look. */
static bool is_recent(const Witness *witness, uint64_t now) {
    const uint64_t then = witness->seconds * 1000 + witness->nanoseconds / 1000000;
    return MAX(now, then) - MIN(now, then) <=
           (witness->nanoseconds ? FINE_STEP_MS : WHOLE_SECONDS_STEP_MS);
}

static WitnessedFolder *folder_of(const char *path, uint64_t now) {
    AUTO_FREE char *parent = path_parent(path);
    WitnessedFolder *folder = map_get(&collected.folders, str(parent));
    if (folder)
        return folder;
    folder = NEW(WitnessedFolder);
    folder->witness = look(parent, WITNESS_LISTING, false);
    if (is_recent(&folder->witness, now))
        folder->witness = (Witness){0};
    map_put(&collected.folders, str(parent), folder);
    return folder;
}

static const Witness *note(const char *path, bool listed) {
    Map *known = listed ? &collected.listings : &collected.paths;
    Witness *witness = map_get(known, str(path));
    if (witness && (collected.by_name || witness->kind != WITNESS_NAME || !S_ISREG(witness->mode)))
        return witness;
    const uint64_t now = clock_wall_ms();
    WitnessedFolder *folder = listed ? NULL : folder_of(path, now);
    witness = witness ?: NEW(Witness);
    *witness = look(path,
                    listed              ? WITNESS_LISTING
                    : collected.by_name ? WITNESS_NAME
                                        : WITNESS_PATH,
                    false);
    map_put(known, str(path), witness);
    if (is_recent(witness, now))
        put_doubt(path);
    else
        put(folder && (collected.by_name || !S_ISREG(witness->mode)) ? &folder->names
                                                                     : &collected.records,
            *witness, str(path), str(NULL));
    return witness;
}

void witnesses_collect(void) {
    collected.on = true;
}

void witnesses_go_by_name(bool by_name) {
    collected.by_name = by_name;
}

bool witnesses_are_collected(void) {
    return collected.on;
}

static void put_folder(Str path, void *value, void *out) {
    WitnessedFolder *folder = value;
    if (folder->names.len)
        put(out, folder->witness, path, buf_str(&folder->names));
    buf_clear(&folder->names);
}

void witnesses_take(Buf *out, Strings *variables) {
    strings_add_all(variables, strings_list(&collected.variables));
    strings_clear(&collected.variables);
    buf_put(out, buf_str(&collected.records));
    map_each(&collected.folders, put_folder, out);
    buf_clear(&collected.records);
    buf_clear(&collected.walked);
    map_free_values(&collected.paths);
    map_free_values(&collected.listings);
    map_free_values(&collected.folders);
    collected.on = false;
}

/* The length of the leading folders that `path` shares with the last one. They are noted already.
 */
static size_t noted_length(const char *path) {
    size_t length = 0;
    for (size_t at = 0; at < collected.walked.len && path[at] == collected.walked.data[at]; at++)
        if (path[at] == '/' && path[at + 1])
            length = at;
    return length;
}

/* Notes each step down to `path`, as far as they are folders. `whole` says that it got there. */
static const Witness *note_steps(const char *path, bool *whole) {
    AUTO_FREE char *step = xstrdup(path);
    const Witness *last;
    char *end = step + noted_length(path);
    do {
        end = strchrnul(end + 1, '/');
        *end = '\0';
        last = note(step, false);
        *end = path[end - step];
    } while (*end && S_ISDIR(last->mode));
    buf_resize(&collected.walked, 0);
    buf_put(&collected.walked, (Str){path, (size_t)(end - step)});
    *whole = !*end;
    return last;
}

bool witness_missing(const char *path) {
    return collected.on && note_steps(path, &(bool){0})->problem == ENOENT;
}

void witness_path(const char *path, const struct stat *seen) {
    if (!collected.on)
        return;
    bool whole;
    const Witness *last = note_steps(path, &whole);
    if ((whole && !last->problem) != (seen != NULL) || (seen && seen->st_ino != last->inode))
        put_doubt(path);
}

void witness_listing(const char *folder) {
    if (collected.on)
        note(folder, true);
}

void witness_name_count(const char *path) {
    if (collected.on)
        put(&collected.records, look(path, WITNESS_NAME_COUNT, false), str(path), str(NULL));
}

void witness_variable(const char *name) {
    if (collected.on)
        strings_add_once(&collected.variables, name);
}

void witness_doubt(const char *path) {
    if (collected.on)
        put_doubt(path);
}

static bool hold(Str rest, List folders, bool strictly) {
    WitnessRecord then;
    for (const char *vouched_end = rest.data; rest.len > sizeof(then);) {
        const char *path = rest.data + sizeof(then);
        size_t size = sizeof(then) + strnlen(path, rest.len - sizeof(then)) + 1;
        memcpy(&then, rest.data, sizeof(then));
        if (size > rest.len || then.vouched > rest.len - size)
            return false;
        if (rest.data < vouched_end ? strictly && S_ISDIR(then.witness.mode)
                                    : !folders || path_within_any(path, folders)) {
            const Witness now = look(path, (WitnessKind)then.witness.kind, false);
            const bool same = memcmp(&now, &then.witness, sizeof(now)) == 0;
            if (!same && !then.vouched)
                return false;
            if (same && then.vouched)
                vouched_end = rest.data + size + then.vouched;
        }
        rest = (Str){rest.data + size, rest.len - size};
    }
    return rest.len == 0;
}

bool witnesses_hold(Str witnesses, List folders) {
    return hold(witnesses, folders, false);
}

bool witnesses_hold_strictly(Str witnesses) {
    return hold(witnesses, NULL, true);
}

void witness_put_identity(Buf *out, const char *path) {
    const Witness witness = look(path, WITNESS_PATH, true);
    buf_put(out, (Str){(const char *)&witness, sizeof(witness)});
}
