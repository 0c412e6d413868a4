#include "supervisor/journal/outsiders.h"

#include "protocol/base/clock.h"

#include <limits.h>
#include <sys/inotify.h>
#include <unistd.h>

#define BURST_MS 250
#define BURST_WATCHES 32
#define MAX_MARKS 1024
#define EVENTS (IN_MODIFY | IN_CLOSE_WRITE | IN_DONT_FOLLOW)

/* One of inotify's watches. */
typedef struct Mark {
    int number;
    unsigned uses;
    char *folder; /* its key in `folders`, which may since lead to another; or NULL */
} Mark;

typedef struct Inode {
    uint64_t device, number;
} Inode;

struct FileWatch {
    Mark *mark; /* NULL if it has lost that */
    char *name; /* in the marked folder; NULL if the file itself is marked */
    Inode inode;
    unsigned uses;
    unsigned opens; /* the authors', less the closes seen */
    bool modified;  /* while that was 0 */
    bool overtaken;
};

#define KEY_OF(value) ((Str){(const char *)&(value), sizeof(value)})

static Str event_key(Outsiders *outsiders, int number, const char *name) {
    buf_resize(&outsiders->key, 0);
    buf_put(&outsiders->key, KEY_OF(number));
    buf_puts(&outsiders->key, name ?: "");
    return buf_str(&outsiders->key);
}

/* The kernel may merge or drop events. That leaves `opens` too high, and so blames nobody. */
static void take_event(FileWatch *watch, uint32_t mask) {
    if (mask & IN_MODIFY)
        watch->modified = !watch->opens;
    else if (mask & IN_CLOSE_WRITE && watch->opens)
        watch->opens--;
    else if (mask & IN_CLOSE_WRITE)
        watch->overtaken |= watch->modified;
}

void outsiders_catch_up(Outsiders *outsiders) {
    _Alignas(struct inotify_event) char bytes[16 * KIB];
    const ssize_t nearly_full = sizeof(bytes) - sizeof(struct inotify_event) - (NAME_MAX + 1);
    for (ssize_t size = sizeof(bytes); outsiders->is_open && size > nearly_full;) {
        size = read(outsiders->events, bytes, sizeof(bytes));
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const void *)(bytes + at);
            FileWatch *watch = map_get(
                &outsiders->files, event_key(outsiders, event->wd, event->len ? event->name : ""));
            if (watch)
                take_event(watch, event->mask);
            at += (ssize_t)(sizeof(*event) + event->len);
        }
    }
}

bool outsiders_are_full(const Outsiders *outsiders) {
    return outsiders->marks.count >= MAX_MARKS;
}

/* ---- Marks ---- */

static Mark *mark_add(Outsiders *outsiders, const char *path, uint32_t events) {
    if (outsiders_are_full(outsiders))
        return NULL;
    if (!outsiders->is_open)
        outsiders->is_open = (outsiders->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) >= 0;
    const int number = inotify_add_watch(outsiders->events, path, events);
    Mark *mark = number < 0 ? NULL : map_get(&outsiders->marks, KEY_OF(number));
    if (number >= 0 && !mark) {
        map_put(&outsiders->marks, KEY_OF(number), mark = NEW(Mark));
        mark->number = number;
    }
    return mark;
}

static void forget_folder(Outsiders *outsiders, Mark *mark) {
    AUTO_FREE char *folder = steal(&mark->folder);
    if (folder && map_get(&outsiders->folders, str(folder)) == mark)
        map_remove(&outsiders->folders, str(folder));
}

static Mark *mark_above(Outsiders *outsiders, const char *path) {
    const Str spelt = {path, MAX((size_t)(strrchr(path, '/') - path), 1)};
    Mark *mark = map_get(&outsiders->folders, spelt);
    if (mark)
        return mark;
    AUTO_FREE char *folder = str_dup(spelt);
    if ((mark = mark_add(outsiders, folder, EVENTS | IN_ONLYDIR | IN_EXCL_UNLINK))) {
        forget_folder(outsiders, mark);
        map_put(&outsiders->folders, spelt, mark);
        mark->folder = steal(&folder);
    }
    return mark;
}

static void mark_release(Outsiders *outsiders, Mark *mark) {
    if (!mark || --mark->uses)
        return;
    inotify_rm_watch(outsiders->events, mark->number);
    forget_folder(outsiders, mark);
    free(map_remove(&outsiders->marks, KEY_OF(mark->number)));
}

/* ---- Files ---- */

static void unlist(Outsiders *outsiders, FileWatch *watch) {
    const Str key = event_key(outsiders, watch->mark ? watch->mark->number : -1, watch->name);
    if (map_get(&outsiders->files, key) == watch)
        map_remove(&outsiders->files, key);
}

/* Puts it under `mark`, in place of the one that it had. */
static void list(Outsiders *outsiders, FileWatch *watch, Mark *mark) {
    if (mark) {
        mark->uses++;
        map_put(&outsiders->files, event_key(outsiders, mark->number, watch->name), watch);
    }
    mark_release(outsiders, watch->mark);
    watch->mark = mark;
}

static bool is_in_burst(Outsiders *outsiders) {
    const uint64_t now = clock_ms();
    if (now - outsiders->burst_ms >= BURST_MS) {
        outsiders->burst_ms = now;
        outsiders->burst_count = 0;
    }
    return ++outsiders->burst_count > BURST_WATCHES;
}

FileWatch *outsiders_watch(Outsiders *outsiders, const char *path, const struct stat *status) {
    const bool by_name = is_in_burst(outsiders) && status->st_nlink == 1;
    Mark *mark = by_name ? mark_above(outsiders, path) : mark_add(outsiders, path, EVENTS);
    if (!mark)
        return NULL;
    FileWatch *watch = NEW(FileWatch);
    *watch = (FileWatch){.name = by_name ? xstrdup(path_name(path)) : NULL,
                         .inode = {status->st_dev, status->st_ino},
                         .uses = 1};
    list(outsiders, watch, mark);
    if (!by_name)
        map_put(&outsiders->inodes, KEY_OF(watch->inode), watch);
    return watch;
}

FileWatch *outsiders_join(Outsiders *outsiders, const struct stat *status) {
    const Inode inode = {status->st_dev, status->st_ino};
    FileWatch *watch = map_get(&outsiders->inodes, KEY_OF(inode));
    if (watch)
        watch->uses++;
    return watch;
}

void outsiders_note_open(FileWatch *watch) {
    if (!watch)
        return;
    watch->opens++;
    watch->modified = false;
}

void outsiders_note_move(Outsiders *outsiders, FileWatch *watch, const char *path, bool folder) {
    if (folder)
        map_clear(&outsiders->folders);
    if (!watch || !watch->name)
        return;
    outsiders_catch_up(outsiders);
    unlist(outsiders, watch);
    free(watch->name);
    watch->name = xstrdup(path_name(path));
    list(outsiders, watch, mark_above(outsiders, path));
}

bool outsiders_wrote(Outsiders *outsiders, FileWatch *watch) {
    if (!watch)
        return false;
    outsiders_catch_up(outsiders);
    const bool overtaken = watch->overtaken;
    watch->overtaken &= watch->uses > 1; /* its other names have yet to ask */
    return overtaken;
}

void outsiders_unwatch(Outsiders *outsiders, FileWatch *watch) {
    if (!watch || --watch->uses)
        return;
    unlist(outsiders, watch);
    mark_release(outsiders, watch->mark);
    if (!watch->name && map_get(&outsiders->inodes, KEY_OF(watch->inode)) == watch)
        map_remove(&outsiders->inodes, KEY_OF(watch->inode));
    free(watch->name);
    free(watch);
}

void outsiders_rest(Outsiders *outsiders) {
    if (outsiders->marks.count)
        return;
    if (outsiders->is_open)
        close(outsiders->events);
    buf_clear(&outsiders->key);
    outsiders->is_open = false;
}
