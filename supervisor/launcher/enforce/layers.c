#include "supervisor/launcher/enforce/layers.h"

#include "protocol/base/digest.h"
#include "protocol/config/pattern.h"
#include "supervisor/launcher/enforce/helper.h"
#include "supervisor/launcher/enforce/namespaces.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The kernel takes a list of lower folders of at most 256 bytes. */
#define MAX_STACKED_SLOTS 32

typedef struct Layers {
    const Plan *plan;
    const char *home;
    const char *folder;
    int slot; /* ours, or -1 for a sandbox that writes nothing */
} Layers;

static bool take_slot(Layers *layers, Error *error) {
    for (layers->slot = 0;; layers->slot++) {
        AUTO_FREE char *path = xprintf("%s/%d", layers->folder, layers->slot);
        if (!folder_make(path, error))
            return false;
        AUTO_CLOSE int lock = open_real(path, O_RDONLY | O_DIRECTORY);
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
            return steal_fd(&lock) >= 0;
        if (errno != EWOULDBLOCK)
            return error_errno(error, "cannot lock %s", path);
    }
}

static char *slot_path(const Layers *layers, int slot, const char *cache, const char *part) {
    return xprintf("%s/%d/%.16s/%s", layers->folder, slot, digest_of(str(cache)).hex, part);
}

/* The folder, unless it is missing or empty. */
static int open_if_filled(const char *path) {
    AUTO_CLOSE int fd = open_real(path, O_RDONLY | O_DIRECTORY);
    DIR *folder = fd < 0 ? NULL : fdopendir(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    size_t entries = 0;
    while (folder && entries <= 2 && readdir(folder))
        entries++;
    if (folder)
        closedir(folder);
    return entries > 2 ? steal_fd(&fd) : -1; /* "." and ".." */
}

/* What the private home has at the cache's place, from before the user had one, would be covered.
 * So it becomes the first upper folder. */
static void adopt_private_cache(const Layers *layers, const char *cache, const char *upper) {
    const char *inside = path_after(cache, layers->plan->user_home);
    AUTO_FREE char *private = inside ? path_join(layers->home, inside) : NULL;
    AUTO_CLOSE int filled = private && layers->slot == 0 ? open_if_filled(private) : -1;
    if (filled < 0)
        return;
    AUTO_FREE char *above = path_parent(private);
    AUTO_CLOSE int parent = open_real(above, O_PATH | O_DIRECTORY);
    renameat2(parent, path_name(private), AT_FDCWD, upper, RENAME_NOREPLACE);
}

static int open_upper(const Layers *layers, const char *cache) {
    const LaunchSpec *launch = layers->plan->launch;
    AUTO_FREE char *path = slot_path(layers, layers->slot, cache, "upper");
    AUTO_FREE char *work = slot_path(layers, layers->slot, cache, "work");
    AUTO_CLOSE int upper = open_real(path, O_PATH | O_DIRECTORY);
    if (upper >= 0 || !folder_make(work, IGNORE_ERROR))
        return steal_fd(&upper);
    adopt_private_cache(layers, cache, path);
    mkdir(path, 0700);
    upper = open_real(path, O_PATH | O_DIRECTORY);
    if (geteuid() == 0 && fchownat(upper, "", launch->uid, launch->gid, AT_EMPTY_PATH) < 0)
        return -1;
    return steal_fd(&upper);
}

/* Layers are named by their descriptors, relative to /proc/self/fd, so that no path is looked up
 * twice. Without "volatile", each unmount would wait for the whole disk to be synced. */
static int make_overlay(const Layers *layers, const char *cache, const char *lowers, int upper) {
    if (layers->slot < 0)
        return mount_create("overlay", LIST("userxattr", "", "lowerdir", lowers),
                            MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY);
    AUTO_FREE char *path = slot_path(layers, layers->slot, cache, "work");
    AUTO_FREE char *used_mark = path_join(path, "work/incompat");
    folder_remove(used_mark);
    AUTO_CLOSE int work = open_real(path, O_PATH | O_DIRECTORY);
    AUTO_FREE char *upper_name = xprintf("%d", upper);
    AUTO_FREE char *work_name = xprintf("%d", work);
    int overlay = mount_create("overlay",
                               LIST("userxattr", "", "volatile", "", "lowerdir", lowers, "upperdir",
                                    upper_name, "workdir", work_name),
                               MOUNT_ATTR_NODEV);
    /* The kernel makes these with mode 0, which would keep `rm -rf` from the state folder. */
    LIST_EACH (made, LIST("work", "work/incompat", "work/incompat/volatile"))
        (void)!fchmodat(work, made, 0700, 0);
    return overlay;
}

/* Where the state folder cannot carry an overlay, as on NFS, a runtime is read-only and a cache is
 * a private folder. */
static void gather_layered(const Layers *layers, const char *cache, bool is_runtime,
                           MountSources *sources) {
    int stacked[MAX_STACKED_SLOTS];
    size_t count = 0;
    SCOPED(Buf) lowers = {0};
    if (layers->slot < 0) { /* to see what commands will write, their folder must be there now */
        AUTO_CLOSE int first UNUSED =
            open_upper(&(Layers){layers->plan, layers->home, layers->folder, 0}, cache);
    }
    for (int slot = 0; count < COUNT(stacked); slot++) {
        AUTO_FREE char *number = xprintf("%d", slot);
        AUTO_FREE char *path = slot_path(layers, slot, cache, "upper");
        if (!path_exists(layers->folder, number))
            break;
        if (slot != layers->slot && (stacked[count] = open_real(path, O_PATH | O_DIRECTORY)) >= 0)
            buf_printf(&lowers, "%d:", stacked[count++]);
    }
    reach_as_caller(layers->plan->launch);
    AUTO_CLOSE int real = open_real(cache, O_PATH | O_DIRECTORY);
    reach_as_launcher();
    buf_printf(&lowers, "%d", real);
    AUTO_CLOSE int upper = layers->slot < 0 ? -1 : open_upper(layers, cache);
    int copy = upper >= 0 || count ? make_overlay(layers, cache, buf_text(&lowers), upper) : -1;
    if (copy < 0 && !is_runtime)
        copy = mount_copy(upper, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    if (copy < 0) /* it may lie in the workspace */
        copy = mount_copy(real, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY);
    vec_push(&sources->list, (MountSource){cache, copy, true});
    while (count)
        close(stacked[--count]);
}

bool layers_gather(const Plan *plan, const char *home, MountSources *sources, Error *error) {
    AUTO_FREE char *folder = xprintf("%s.layers", home);
    Layers layers = {plan, home, folder, -1};
    if (!plan->caches.count && !plan->runtimes.count)
        return true;
    if (!plan->launch->read_only && !take_slot(&layers, error))
        return false;
    if (chdir("/proc/self/fd") < 0)
        return error_errno(error, "cannot enter /proc/self/fd");
    LIST_EACH (cache, strings_list(&plan->caches))
        gather_layered(&layers, cache, false, sources);
    LIST_EACH (runtime, strings_list(&plan->runtimes))
        gather_layered(&layers, runtime, true, sources);
    return chdir("/") == 0 || error_errno(error, "cannot enter /");
}

static void open_overlay(const char *path, Buf *reply) {
    AUTO_CLOSE int top = open_real(path, O_PATH | O_DIRECTORY);
    struct statfs kind;
    if (fstatfs(top, &kind) < 0 || kind.f_type != OVERLAYFS_SUPER_MAGIC)
        return;
    const int context = (int)syscall(SYS_fspick, top, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
    if (context >= 0)
        buf_put(reply, (Str){(const char *)&context, sizeof(context)});
}

static bool open_task(const void *context, Buf *reply, Error *error UNUSED) {
    const Plan *plan = context;
    LIST_EACH (cache, strings_list(&plan->caches))
        open_overlay(cache, reply);
    LIST_EACH (runtime, strings_list(&plan->runtimes))
        open_overlay(runtime, reply);
    return true;
}

/* Only the opening needs a process in the sandbox's mounts, so it is done once. */
static void overlays_open(Overlays *overlays, const Plan *plan, int mounts) {
    SCOPED(Buf) reply = {0};
    overlays->opened = helper_ask_inside(mounts, open_task, plan, &reply, IGNORE_ERROR);
    for (size_t at = 0; overlays->opened && at < reply.len; at += sizeof(int))
        memcpy(vec_push(&overlays->contexts, -1), reply.data + at, sizeof(int));
}

/* Configuring a file system anew, even with no change, drops the names that it has cached. */
void overlays_forget(Overlays *overlays, const Plan *plan, int mounts) {
    if (!overlays->opened && (plan->caches.count || plan->runtimes.count))
        overlays_open(overlays, plan, mounts);
    bool forgot = true;
    VEC_EACH (context, &overlays->contexts)
        forgot &= syscall(SYS_fsconfig, *context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) == 0;
    if (!forgot) /* a context is of no use after a failure */
        overlays_close(overlays);
}

void overlays_close(Overlays *overlays) {
    VEC_EACH (context, &overlays->contexts)
        close_fd(context);
    vec_clear(&overlays->contexts);
    overlays->opened = false;
}
