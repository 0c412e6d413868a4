#include "protocol/secrets/watch.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/base/map.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define OLD_KERNELS_WATCHES 8192
/* The coarsest step of any file system's clock. */
#define STAMP_STEP_SECONDS 2

struct Watches {
    int fd;
    size_t max;
    Map watched; /* by number */
};

#define NUMBER_KEY(number) ((Str){(const char *)&(number), sizeof(number)})

/* Other machines, or the host of a virtual one, change these without an event. */
static bool is_shared(int fd) {
    static const uint32_t types[] = {
        NFS_SUPER_MAGIC, SMB_SUPER_MAGIC,   CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC,
        V9FS_MAGIC,      FUSE_SUPER_MAGIC,  CEPH_SUPER_MAGIC, AFS_SUPER_MAGIC,
        AFS_FS_MAGIC,    OCFS2_SUPER_MAGIC, 0x01161970, /* GFS2 */
        0x0bd00bd0,                                     /* Lustre */
        0x47504653,                                     /* GPFS */
        0x786f4256,                                     /* VirtualBox */
    };
    struct statfs system;
    if (fstatfs(fd, &system) < 0)
        return true;
    for (size_t i = 0; i < COUNT(types); i++)
        if ((uint32_t)system.f_type == types[i])
            return true;
    return false;
}

size_t watches_fair_share(void) {
    SCOPED(Buf) text = {0};
    const bool known = file_read("/proc/sys/fs/inotify/max_user_watches", KIB, &text, IGNORE_ERROR);
    return (known ? strtoul(buf_text(&text), NULL, 10) : OLD_KERNELS_WATCHES) / 2;
}

Watches *watches_new(size_t max) {
    Watches *watches = NEW(Watches);
    watches->fd = max ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1;
    watches->max = watches->fd < 0 ? 0 : max;
    return watches;
}

void watches_free(Watches *watches) {
    if (!watches)
        return;
    close_fd(&watches->fd);
    map_clear(&watches->watched);
    free(watches);
}

int watches_fd(const Watches *watches) {
    return watches->fd;
}

/* A file that is met under a second name gets no second watch. */
static int add(Watches *watches, int folder, const char *path, uint32_t events, void *watched) {
    AUTO_FREE char *whole = xprintf("/proc/self/fd/%d/%s", folder, path);
    const int watch = inotify_add_watch(watches->fd, whole, events | IN_MASK_CREATE);
    if (watch < 0)
        return 0;
    map_put(&watches->watched, NUMBER_KEY(watch), watched);
    return watch;
}

int watches_add_folder(Watches *watches, int fd, void *watched) {
    if (watches->watched.count >= watches->max || is_shared(fd))
        return 0;
    return add(watches, fd, "", IN_CREATE | IN_DELETE | IN_MOVE, watched);
}

int watches_add_file(Watches *watches, int folder, const char *path, void *watched) {
    if (watches->watched.count >= watches->max)
        return 0;
    return add(watches, folder, path,
               IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE_SELF | IN_CREATE | IN_MOVED_TO,
               watched);
}

void watches_remove(Watches *watches, int watch) {
    if (watch && map_remove(&watches->watched, NUMBER_KEY(watch)))
        inotify_rm_watch(watches->fd, watch);
}

static WatchEventKind kind_of(uint32_t mask) {
    return mask & IN_Q_OVERFLOW   ? WATCH_LOST
           : mask & IN_IGNORED    ? WATCH_ENDED
           : mask & IN_CREATE     ? WATCH_MADE
           : mask & IN_MOVED_TO   ? WATCH_MOVED_IN
           : mask & IN_MOVED_FROM ? WATCH_MOVED_OUT
           : mask & IN_DELETE     ? WATCH_REMOVED
                                  : WATCH_EDITED;
}

void watches_read(Watches *watches, void (*take)(void *context, const WatchEvent *event),
                  void *context) {
    _Alignas(struct inotify_event) char events[64 * KIB];
    ssize_t length;
    while (watches->fd >= 0 && (length = read(watches->fd, events, sizeof(events))) > 0) {
        for (const struct inotify_event *raw = (void *)events; (char *)raw < events + length;
             raw = (void *)(raw->name + raw->len)) {
            const WatchEvent event = {kind_of(raw->mask),
                                      map_get(&watches->watched, NUMBER_KEY(raw->wd)), raw->name,
                                      raw->mask & IN_ISDIR};
            if (event.kind == WATCH_ENDED)
                map_remove(&watches->watched, NUMBER_KEY(raw->wd));
            if (event.watched || event.kind == WATCH_LOST)
                take(context, &event);
        }
        if ((size_t)length < sizeof(events) / 2) /* one more would have fitted */
            return;
    }
}

Stamp stamp_of(int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return (Stamp){0};
    const time_t age = (time_t)(clock_wall_ms() / 1000) - status.st_ctim.tv_sec;
    return (Stamp){status.st_ino,
                   labs(age) > STAMP_STEP_SECONDS ? status.st_ctim : (struct timespec){0}};
}

bool stamp_is_same(Stamp a, Stamp b) {
    return a.inode == b.inode && a.changed.tv_sec && a.changed.tv_sec == b.changed.tv_sec &&
           a.changed.tv_nsec == b.changed.tv_nsec;
}
