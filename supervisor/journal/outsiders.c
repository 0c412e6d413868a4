#include "supervisor/journal/outsiders.h"

#include "protocol/base/clock.h"

#include <sys/inotify.h>
#include <unistd.h>

#define BURST_MS 250
#define BURST_WATCHES 32
#define MAX_WATCHES 256

struct FileWatch {
    int number;
    unsigned opens; /* the authors', less the closes seen */
    bool modified;  /* while that was 0 */
    bool overtaken;
};

static Str key_of(const int *number) {
    return (Str){(const char *)number, sizeof(*number)};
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

static void take_events(Outsiders *outsiders) {
    char bytes[256 * sizeof(struct inotify_event)]; /* a file's own have no name */
    for (ssize_t size = sizeof(bytes); size == sizeof(bytes);) {
        size = read(outsiders->events, bytes, sizeof(bytes));
        struct inotify_event event;
        for (ssize_t at = 0; at < size; at += (ssize_t)(sizeof(event) + event.len)) {
            memcpy(&event, bytes + at, sizeof(event));
            FileWatch *watch = map_get(&outsiders->watches, key_of(&event.wd));
            if (watch)
                take_event(watch, event.mask);
        }
    }
}

FileWatch *outsiders_watch(Outsiders *outsiders, const char *path) {
    const uint64_t now = clock_ms();
    if (now - outsiders->burst_ms >= BURST_MS) {
        outsiders->burst_ms = now;
        outsiders->burst_count = 0;
    }
    if (outsiders->burst_count == BURST_WATCHES || outsiders->watches.count == MAX_WATCHES)
        return NULL;
    if (!outsiders->is_open)
        outsiders->is_open = (outsiders->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) >= 0;
    else if (outsiders->burst_count == 0) /* each watch that ended has left an event */
        take_events(outsiders);
    outsiders->burst_count++;
    const int number = inotify_add_watch(
        outsiders->events, path, IN_MODIFY | IN_CLOSE_WRITE | IN_DONT_FOLLOW | IN_MASK_CREATE);
    if (number < 0)
        return NULL;
    FileWatch *watch = NEW(FileWatch);
    *watch = (FileWatch){number, .opens = 1};
    map_put(&outsiders->watches, key_of(&number), watch);
    return watch;
}

void outsiders_note_open(Outsiders *outsiders, FileWatch *watch) {
    take_events(outsiders);
    watch->opens++;
    watch->modified = false;
}

bool outsiders_wrote(Outsiders *outsiders, FileWatch *watch) {
    if (!watch)
        return false;
    take_events(outsiders);
    const bool overtaken = watch->overtaken;
    watch->overtaken = false;
    return overtaken;
}

void outsiders_unwatch(Outsiders *outsiders, FileWatch *watch) {
    if (!watch)
        return;
    inotify_rm_watch(outsiders->events, watch->number);
    free(map_remove(&outsiders->watches, key_of(&watch->number)));
}

void outsiders_rest(Outsiders *outsiders) {
    if (!outsiders->is_open || outsiders->watches.count)
        return;
    close(outsiders->events);
    map_clear(&outsiders->watches);
    outsiders->is_open = false;
}
