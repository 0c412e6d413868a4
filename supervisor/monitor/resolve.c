#include "supervisor/monitor/resolve.h"

#include "supervisor/monitor/caller.h"
#include "supervisor/monitor/folder_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_LINKS 40 /* as in the kernel */
#define PROC_ROOT_INODE 1
#define NOT_PLAIN 1
#define SCOPED_TO_FOLDER (RESOLVE_BENEATH | RESOLVE_IN_ROOT)

typedef struct Walk {
    const Lookup *lookup;
    int at, root;
    Buf text;
    size_t done; /* of the text */
    unsigned links;
} Walk;

static struct {
    ino_t inode;
    char *path;
} linked[64];

OwnPath own_path(int fd) {
    OwnPath path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

int open_plainly(int folder, const char *path, int flags, mode_t mode) {
    const struct open_how how = {(unsigned)flags | O_CLOEXEC, mode, RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof(how));
}

void found_clear(Found *found) {
    close_fd(&found->entry.parent);
    close_fd(&found->file);
    buf_clear(&found->path);
}

bool found_is_watched(const Found *found) {
    return found->place && found->place->kind == PLACE_WATCHED;
}

bool found_is_served(const Found *found) {
    return found->place && found->place->kind != PLACE_DIRECT;
}

static bool is_dots(const char *name) {
    return streq(name, ".") || streq(name, "..");
}

bool found_is_dots(const Found *found) {
    return is_dots(found->name);
}

static bool is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Finds the place of `found->path`, and completes the entry. */
static void locate(Found *found) {
    Entry *entry = &found->entry;
    const Place *place = place_around(found->path.data);
    if (place && place->kind == PLACE_SERVED &&
        !place_holds(place, found->file >= 0 ? found->file : entry->parent))
        place = NULL;
    if (place && !streq(place->path, place->real)) {
        AUTO_FREE char *rest = xstrdup(found->path.data + strlen(place->path));
        buf_resize(&found->path, 0);
        buf_printf(&found->path, "%s%s", place->real, rest);
    }
    found->place = place;
    entry->path = found->path.data;
    entry->name = found->name;
    if (place && place->kind == PLACE_WATCHED) {
        const char *below = entry->path + place->outside_length;
        entry->outside = place->outside;
        entry->below = *below ? below + (*below == '/') : ".";
    }
}

static int look(Found *found, int parent) {
    Entry *entry = &found->entry;
    entry->exists = fstatat(parent, found->name, &entry->status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!entry->exists)
        entry->status = (struct stat){0};
    return entry->exists || errno == ENOENT ? 0 : -errno;
}

static bool must_follow(const Found *found, Last last) {
    return S_ISLNK(found->entry.status.st_mode) &&
           (last == LAST_FOLLOW || (last == LAST_ITSELF && found->slash));
}

/* Sound only for a path that passes through no link. */
static void put_normalized(Buf *out, const char *path) {
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && path[0] == '.' && path[1] == '.') {
            if (out->len)
                buf_resize(out, (size_t)(strrchr(out->data, '/') - out->data));
        } else if (length != 1 || path[0] != '.') {
            buf_putc(out, '/');
            buf_put(out, (Str){path, length});
        }
    }
}

/* Most paths have no link in them, and take three system calls. Any other is NOT_PLAIN. */
static int resolve_plain(const Lookup *lookup, Found *found) {
    char whole[2 * PATH_MAX];
    int length = 0;
    if (lookup->text[0] != '/') {
        length = caller_path(lookup->thread, lookup->folder, whole);
        if (length <= 0 || whole[0] != '/' || whole[length - 1] == ')') /* "(deleted)" */
            return NOT_PLAIN;
        whole[length++] = '/';
    }
    char *name = memrchr(whole, '/', (size_t)(stpcpy(whole + length, lookup->text) - whole)) + 1;
    if (!*name || is_dots(name) || strlen(name) > NAME_MAX)
        return NOT_PLAIN;
    stpcpy(found->name, name);
    *name = '\0';
    AUTO_CLOSE int parent = open_plainly(AT_FDCWD, whole, O_PATH | O_DIRECTORY, 0);
    if (parent < 0)
        return errno == ENOENT && !length ? -ENOENT : NOT_PLAIN;
    if (look(found, parent) || must_follow(found, lookup->last))
        return NOT_PLAIN;
    *name = found->name[0];
    put_normalized(&found->path, whole);
    found->entry.parent = steal_fd(&parent);
    locate(found);
    return 0;
}

/* Whether `path` still leads to the file. If so, that becomes its entry. */
static bool take_name(Found *found, const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    AUTO_CLOSE int parent = open_plainly(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0);
    const char *name = streq(path, "/") ? "." : path_name(path);
    struct stat named;
    if (strlen(name) > NAME_MAX || fstatat(parent, name, &named, AT_SYMLINK_NOFOLLOW) < 0 ||
        !is_same(&named, &found->entry.status))
        return false;
    stpcpy(found->name, name);
    found->entry.parent = steal_fd(&parent);
    return true;
}

void resolve_note_link(const struct stat *file, const char *path) {
    const size_t slot = file->st_ino % COUNT(linked);
    free(linked[slot].path);
    linked[slot].inode = file->st_ino;
    linked[slot].path = xstrdup(path);
}

/* Takes `file`. */
static int name_file(Found *found, int file) {
    Entry *entry = &found->entry;
    found->file = file;
    found->name[0] = '\0';
    entry->exists = true;
    const int problem = fstat(file, &entry->status) < 0 ? -errno : folder_path(file, &found->path);
    if (problem)
        return problem;
    const Place *place = place_around(found->path.data);
    const size_t slot = entry->status.st_ino % COUNT(linked);
    if (place && place->kind == PLACE_WATCHED && entry->status.st_nlink &&
        !take_name(found, found->path.data) && linked[slot].inode == entry->status.st_ino &&
        linked[slot].path && take_name(found, linked[slot].path)) {
        buf_resize(&found->path, 0);
        buf_puts(&found->path, linked[slot].path);
    }
    locate(found);
    return 0;
}

int resolve_descriptor(const Lookup *lookup, Found *found) {
    const int file = caller_file(lookup->thread, lookup->folder);
    return file < 0 ? file : name_file(found, file);
}

static void walk_clear(Walk *walk) {
    close_fd(&walk->at);
    close_fd(&walk->root);
    buf_clear(&walk->text);
}
DEFINE_SCOPED(Walk, walk_clear)

/* Takes a descriptor, or passes a negated errno on. */
static int move_to(Walk *walk, int next) {
    if (next < 0)
        return next;
    const bool crosses = walk->lookup->resolve & RESOLVE_NO_XDEV && walk->at >= 0 &&
                         mount_of(walk->at, "") != mount_of(next, "");
    close_fd(&walk->at);
    walk->at = next;
    return crosses ? -EXDEV : 0;
}

static int or_errno(int fd) {
    return fd < 0 ? -errno : fd;
}

/* Puts `start` in front of what is left to walk. */
static int walk_from(Walk *walk, const char *start) {
    Buf text = {0};
    buf_printf(&text, "%s%s", start, buf_text(&walk->text) + walk->done);
    buf_clear(&walk->text);
    walk->text = text;
    walk->done = 0;
    if (start[0] != '/')
        return 0;
    if (walk->lookup->resolve & RESOLVE_BENEATH)
        return -EXDEV;
    return move_to(walk, or_errno(walk->root < 0 ? open("/", O_PATH | O_CLOEXEC)
                                                 : fcntl(walk->root, F_DUPFD_CLOEXEC, 0)));
}

/* Follows one of /proc's links to an open file. */
static int jump_to(Walk *walk, int file) {
    const uint64_t resolve = walk->lookup->resolve;
    return move_to(walk, file)
               ?: resolve & RESOLVE_NO_MAGICLINKS ? -ELOOP
              : resolve & SCOPED_TO_FOLDER        ? -EXDEV
                                                  : 0;
}

/* A process that is not dumpable may use its own /proc/self/fd, which nobody else can enter. */
static int follow_self(Walk *walk) {
    const char *rest = walk->text.data + walk->done, *digits = rest + strlen("/fd/");
    const size_t count = starts_with(rest, "/fd/") ? strspn(digits, "0123456789") : 0;
    if (count && count < 10 && (count == 1 || *digits != '0') && strchr("/", digits[count])) {
        const int file = caller_file(walk->lookup->thread, (int)strtol(digits, NULL, 10));
        if (digits[count] || walk->lookup->last == LAST_FOLLOW) {
            walk->done += strlen("/fd/") + count;
            return jump_to(walk, file == -EBADF ? -ENOENT : file);
        }
        close(file);
    }
    AUTO_FREE char *thread = xprintf("%d", walk->lookup->thread);
    return walk_from(walk, thread);
}

/* The monitor may follow its own links in /proc, and its caller may not. */
static int follow_into_process(Walk *walk, const char *name) {
    SCOPED(Buf) path = {0};
    if (folder_path(walk->at, &path) || !starts_with(path.data, "/proc/"))
        return -EACCES;
    const long owner = strtol(path.data + strlen("/proc/"), NULL, 10);
    if (owner <= 0 || syscall(SYS_tgkill, getpid(), owner, 0) == 0)
        return -EACCES;
    return jump_to(walk, or_errno(openat(walk->at, name, O_PATH | O_CLOEXEC)));
}

static int follow(Walk *walk, const char *name) {
    char target[PATH_MAX];
    struct statfs system;
    struct stat folder;
    const ssize_t length = readlinkat(walk->at, name, target, sizeof(target) - 1);
    if (length < 0 && errno != ENAMETOOLONG)
        return errno == EINVAL ? -ENOTDIR : -errno;
    if (++walk->links > MAX_LINKS || walk->lookup->resolve & RESOLVE_NO_SYMLINKS)
        return -ELOOP;
    if (fstatfs(walk->at, &system) < 0 || fstat(walk->at, &folder) < 0)
        return -errno;
    if (system.f_type == PROC_SUPER_MAGIC && folder.st_ino != PROC_ROOT_INODE)
        return follow_into_process(walk, name);
    if (system.f_type == PROC_SUPER_MAGIC && (streq(name, "self") || streq(name, "thread-self")))
        return follow_self(walk);
    /* fs.protected_symlinks */
    if (folder.st_mode & S_ISVTX && faccessat(walk->at, name, F_OK, 0) < 0 && errno == EACCES)
        return -EACCES;
    target[MAX(length, 0)] = '\0';
    return target[0] ? walk_from(walk, target) : -ENOENT;
}

static int enter(Walk *walk, const char *name) {
    struct stat at, root;
    if (walk->root >= 0 && streq(name, "..") && fstat(walk->at, &at) == 0 &&
        fstat(walk->root, &root) == 0 && is_same(&at, &root))
        return walk->lookup->resolve & RESOLVE_BENEATH ? -EXDEV : 0;
    const int next = openat(walk->at, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return next < 0 && errno == ENOTDIR ? follow(walk, name) : move_to(walk, or_errno(next));
}

static int finish_at_name(Walk *walk, Found *found) {
    if (walk->lookup->resolve & RESOLVE_NO_XDEV && found->entry.exists &&
        !S_ISLNK(found->entry.status.st_mode) &&
        mount_of(walk->at, "") != mount_of(walk->at, found->name))
        return -EXDEV;
    const int problem = folder_path(walk->at, &found->path);
    if (problem)
        return problem;
    if (!found_is_dots(found))
        buf_printf(&found->path, "%s%s", found->path.len > 1 ? "/" : "", found->name);
    found->entry.parent = steal_fd(&walk->at);
    locate(found);
    return 0;
}

/* One part at a time, so that each link can be read as the caller would. */
static int resolve_by_steps(const Lookup *lookup, Found *found) {
    SCOPED(Walk) walk = {lookup, -1, -1};
    int problem = lookup->text[0] == '/' && !(lookup->resolve & RESOLVE_IN_ROOT)
                      ? 0
                      : move_to(&walk, caller_file(lookup->thread, lookup->folder));
    if (!problem && walk.at >= 0 && lookup->resolve & SCOPED_TO_FOLDER &&
        (walk.root = fcntl(walk.at, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    for (problem = problem ?: walk_from(&walk, lookup->text); !problem;) {
        const char *start = walk.text.data + walk.done, *name = start + strspn(start, "/");
        const size_t length = strcspn(name, "/");
        const bool is_last = !name[length + strspn(name + length, "/")];
        found->slash |= is_last && walk.text.data[walk.text.len - 1] == '/';
        if (!length && lookup->last != LAST_NAME)
            return name_file(found, steal_fd(&walk.at));
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        snprintf(found->name, sizeof(found->name), "%.*s", (int)MAX(length, 1),
                 length ? name : ".");
        walk.done = (size_t)(name + length - walk.text.data);
        if (!is_last || (found_is_dots(found) && lookup->last != LAST_NAME))
            problem = enter(&walk, found->name);
        else if (!(problem = look(found, walk.at)) && must_follow(found, lookup->last))
            problem = follow(&walk, found->name);
        else if (!problem)
            return finish_at_name(&walk, found);
    }
    return problem;
}

int resolve_path(const Lookup *lookup, Found *found) {
    if (!lookup->text[0])
        return -ENOENT;
    const int outcome = lookup->resolve ? NOT_PLAIN : resolve_plain(lookup, found);
    return outcome == NOT_PLAIN ? resolve_by_steps(lookup, found) : outcome;
}
