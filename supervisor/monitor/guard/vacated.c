/*
 * A clone may bring its own settings, since nobody has opened an agent or an editor in a new
 * folder. That does not hold in the place of a folder that the user knows. So the guard notes each
 * such folder that a sandbox empties or moves away, and each file of settings that goes with it.
 * Whatever a clone, a move or a link then brings there must be the same, or it needs a person.
 *
 * The notes are files that all of the user's monitors share, and they expire with the journal.
 */
#include "supervisor/journal/retention.h"
#include "supervisor/launcher/plan/trace.h"
#include "supervisor/monitor/guard/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#define MAX_REMEMBERED 16384
#define MAX_DEPTH 256
#define MAX_LINKS_FOLLOWED 8

typedef enum Note {
    NOTE_FOLDER = 'f',    /* one of the user's was here */
    NOTE_ANY_DEPTH = 'a', /* so might any below have been, and their settings are not known */
    NOTE_SETTINGS = 's',  /* it holds what this file held */
} Note;

static char *name_of(Note note, Str path) {
    return xprintf(JOURNAL_VACATED "/%c%s", note, digest_of(path).hex);
}

static bool is_noted(const Guard *guard, Note note, Str path) {
    AUTO_FREE char *name = name_of(note, path);
    return fstatat(guard->shared, name, &(struct stat){0}, 0) == 0;
}

static bool put_note(Guard *guard, Note note, const char *path, Str content) {
    AUTO_FREE char *name = name_of(note, str(path));
    if (note != NOTE_SETTINGS && map_get(&guard->noted, str(name)))
        return true;
    mkdirat(guard->shared, JOURNAL_VACATED, 0700);
    AUTO_CLOSE int fd = openat(guard->shared, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !fd_write_all(fd, content, IGNORE_ERROR))
        return false;
    if (guard->noted.count == MAX_REMEMBERED)
        map_clear(&guard->noted);
    map_put(&guard->noted, str(name), guard);
    return true;
}

static Str above(Str path) {
    return (Str){path.data, (size_t)((const char *)memrchr(path.data, '/', path.len) - path.data)};
}

static bool is_unknown_ground(const Guard *guard, const char *path) {
    for (Str folder = str(path); folder.len; folder = above(folder))
        if (is_noted(guard, NOTE_ANY_DEPTH, folder))
            return true;
    return false;
}

bool vacated_was_users(const Guard *guard, const char *folder) {
    return faccessat(guard->shared, JOURNAL_VACATED, F_OK, 0) == 0 &&
           (is_noted(guard, NOTE_FOLDER, str(folder)) || is_unknown_ground(guard, folder));
}

/* Nobody opens an agent there. */
static bool is_of_no_interest(const Guard *guard, const char *path) {
    return strstr(path, "/.git/") ||
           (places_among_packages(guard, path) && !places_protection(guard, path, false).kind);
}

static bool is_settings(const Guard *guard, const char *path, mode_t type) {
    return type != S_IFDIR &&
           places_protection(guard, path, type == S_IFLNK).kind >= PROTECTED_SETTINGS;
}

/* ---- Walking ---- */

/* `type` is 0 for a folder that cannot be listed. False ends the walk. */
typedef bool Visit(void *context, const char *path, const char *other, mode_t type);

/* Visits what is at `path` and all below it, each with the like path from `other`. What `other`
 * leads to is what counts. */
static bool walk(const Guard *guard, const char *path, const char *other, mode_t type, int depth,
                 Visit *visit, void *context) {
    if (is_named(other, ".git") || is_of_no_interest(guard, other))
        return true;
    if (!visit(context, path, other, type))
        return false;
    if (type != S_IFDIR)
        return true;
    AUTO(DIR) *listing = depth < MAX_DEPTH ? listing_open(AT_FDCWD, path) : NULL;
    if (!listing)
        return visit(context, path, other, 0);
    for (const struct dirent *item; (item = listing_next(listing));) {
        struct stat status = {.st_mode = DTTOIF(item->d_type)};
        if (item->d_type == DT_UNKNOWN)
            fstatat(dirfd(listing), item->d_name, &status, AT_SYMLINK_NOFOLLOW);
        AUTO_FREE char *inner = path_join(path, item->d_name);
        AUTO_FREE char *other_inner = path_join(other, item->d_name);
        if (!walk(guard, inner, other_inner, status.st_mode & S_IFMT, depth + 1, visit, context))
            return false;
    }
    return true;
}

/* ---- Leaving ---- */

/* Whether this sandbox has put it there, or a folder above it. */
static bool is_own(const Guard *guard, Str path) {
    for (; path.len; path = above(path))
        if (map_get(&guard->own_folders, path))
            return true;
    return false;
}

static bool note_departure(void *guard, const char *path, const char *same UNUSED, mode_t type) {
    SCOPED(Buf) text = {0};
    if (type == S_IFDIR || !type)
        return put_note(guard, type ? NOTE_FOLDER : NOTE_ANY_DEPTH, path, str(""));
    return type != S_IFREG || !is_settings(guard, path, type) ||
           !read_regular(path, DRAFT_MAX_BYTES, &text) ||
           put_note(guard, NOTE_SETTINGS, path, buf_str(&text));
}

/* `to` is NULL if it is deleted. A link to a folder is a place that the user knows too. */
static bool depart(Guard *guard, const Entry *entry, const char *to) {
    const Str parent = above(str(entry->path));
    const mode_t type = entry->status.st_mode & S_IFMT;
    struct stat target;
    if (!entry->exists || is_own(guard, str(entry->path)) || is_of_no_interest(guard, entry->path))
        return true;
    AUTO_FREE char *folder = str_dup(parent);
    const bool may_empty = !(to && str_equal(parent, above(str(to)))) &&
                           !list_has(strings_list(&guard->watched), folder);
    if (may_empty && !put_note(guard, NOTE_FOLDER, folder, str("")))
        return false;
    if (type == S_IFLNK)
        return stat(entry->path, &target) < 0 || !S_ISDIR(target.st_mode) ||
               put_note(guard, NOTE_ANY_DEPTH, entry->path, str(""));
    return (type == S_IFDIR && !to) ||
           walk(guard, entry->path, entry->path, type, 0, note_departure, guard);
}

bool vacated_before(Guard *guard, const Change *change) {
    const Entry *at = &change->at, *from = &change->from;
    switch (change->kind) {
    case CHANGE_UNLINK:
    case CHANGE_RMDIR:
        return depart(guard, at, NULL);
    case CHANGE_RENAME:
    case CHANGE_EXCHANGE:
        return depart(guard, from, at->path) && depart(guard, at, at->path);
    default:
        return true;
    }
}

void vacated_after(Guard *guard, const Change *change) {
    const Str path = str(change->at.path);
    const bool moves = change->kind == CHANGE_RENAME && S_ISDIR(change->from.status.st_mode);
    if (change->kind == CHANGE_RMDIR || moves)
        map_remove(&guard->own_folders, moves ? str(change->from.path) : path);
    if ((change->kind == CHANGE_MKDIR || moves) && guard->own_folders.count < MAX_REMEMBERED &&
        !is_own(guard, path))
        map_put(&guard->own_folders, path, guard);
}

/* ---- Arriving ---- */

typedef struct Inspection {
    Check *check;
    unsigned links;
} Inspection;

static void object(Check *check, const char *path, const char *what) {
    check_object(check, STANCE_ASK, path,
                 "%s in the place of a folder that you had, which was emptied or moved away. "
                 "Another name for the new folder needs no approval",
                 what);
}

static bool read_former(const Guard *guard, const char *path, Buf *text) {
    AUTO_FREE char *name = name_of(NOTE_SETTINGS, str(path));
    AUTO_CLOSE int fd = openat(guard->shared, name, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && !is_unknown_ground(guard, path) &&
           fd_read_all(fd, DRAFT_MAX_BYTES, text, IGNORE_ERROR);
}

static bool is_as_before(const Guard *guard, const char *source, const char *path) {
    SCOPED(Buf) former = {0};
    SCOPED(Buf) text = {0};
    return read_former(guard, path, &former) && read_regular(source, DRAFT_MAX_BYTES, &text) &&
           str_equal(buf_str(&former), buf_str(&text));
}

/* From now on, whatever comes to be there shows in the user's place. */
static bool note_way(Guard *guard, const char *path) {
    AUTO_FREE char *way = xstrdup(path);
    for (Note note = NOTE_ANY_DEPTH; *way && guard_watches(guard, way); note = NOTE_FOLDER) {
        if (!put_note(guard, note, way, str("")))
            return false;
        way[above(str(way)).len] = '\0';
    }
    return true;
}

static Visit inspect;

static void inspect_link(Inspection *inspection, const char *path, const char *target) {
    Guard *guard = inspection->check->guard;
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *spelt = target[0] == '/' ? xstrdup(target) : path_join(folder, target);
    SCOPED(Trace) trace = {0};
    const bool exists = trace_path(&trace, spelt);
    /* Where a part is missing, the rest could come to mean anything. */
    bool known = inspection->links < MAX_LINKS_FOLLOWED && !strstr(trace.path, "/..") &&
                 note_way(guard, trace.path);
    LIST_EACH (link, strings_list(&trace.links))
        known = known && note_way(guard, link);
    inspection->links++;
    if (!known)
        object(inspection->check, path, "it could bring settings");
    else if (exists && S_ISDIR(trace.status.st_mode) && guard_watches(guard, trace.path))
        walk(guard, trace.path, path, S_IFDIR, 0, inspect, inspection);
    inspection->links--;
}

static bool inspect(void *context, const char *source, const char *path, mode_t type) {
    Inspection *inspection = context;
    Check *check = inspection->check;
    char target[PATH_MAX] = "";
    if (!type)
        object(check, path, "it cannot be searched, and could bring settings");
    else if (is_settings(check->guard, path, type) &&
             !(type == S_IFREG && is_as_before(check->guard, source, path)))
        object(check, path, "it would bring new settings");
    else if (type == S_IFLNK && vacated_was_users(check->guard, path) &&
             readlink(source, target, sizeof(target) - 1) > 0)
        inspect_link(inspection, path, target);
    return check->objection.stance == STANCE_ALLOW;
}

void vacated_arrive(Check *check, const char *path, const Arrival *arrival) {
    Inspection inspection = {check};
    const Change *change = check->change;
    const char *source = arrival->from ?: change->from.path;
    /* A rename can take the old one away in the same step. */
    if (!depart(check->guard, streq(path, change->at.path) ? &change->at : &change->from, path))
        object(check, path, "it could bring settings");
    if (is_of_no_interest(check->guard, path) || !vacated_was_users(check->guard, path))
        return;
    if (arrival->target)
        inspect_link(&inspection, path, arrival->target);
    else if (source)
        walk(check->guard, source, path, arrival->type, 0, inspect, &inspection);
}

void vacated_check_out(Check *check, const char *path, const Arrival *arrival) {
    Intent *intent = &check->guard->intent;
    if (arrival->type == S_IFDIR && arrival->from && !arrival->in_folder)
        walk(check->guard, arrival->from, path, S_IFDIR, 0, inspect, &(Inspection){check});
    if (!is_settings(check->guard, path, arrival->type))
        return;
    buf_resize(&intent->text, 0);
    if (arrival->opened && read_former(check->guard, path, &intent->text))
        intent->draft = DRAFT_COPY;
    else
        object(check, path, "it would bring new settings");
}
