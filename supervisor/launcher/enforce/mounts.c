#include "supervisor/launcher/enforce/mounts.h"

#include "protocol/base/file.h"
#include "supervisor/launcher/enforce/agent_env.h"
#include "supervisor/launcher/enforce/egress_listeners.h"
#include "supervisor/launcher/enforce/git_programs.h"
#include "supervisor/launcher/enforce/git_socket.h"
#include "supervisor/launcher/enforce/layers.h"
#include "supervisor/launcher/enforce/masks.h"
#include "supervisor/launcher/enforce/namespaces.h"
#include "supervisor/launcher/enforce/npmrc.h"
#include "supervisor/launcher/enforce/quota.h"
#include "supervisor/launcher/enforce/settings.h"
#include "supervisor/launcher/plan/plan_browser.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WRITABLE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define READONLY (WRITABLE | MOUNT_ATTR_RDONLY)
/* A device is still written through a read-only mount, but uid 0 cannot change its mode. */
#define DEVICE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY)
#define PINS SANDBOX_SETTINGS "/pins"
#define OTHER_PINS SANDBOX_SETTINGS "/other-pins"

const List sandbox_devices =
    LIST("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty");

static const char *const device_links[][2] = {
    {"/dev/fd", "/proc/self/fd"},       {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"}, {"/dev/stderr", "/proc/self/fd/2"},
    {"/dev/ptmx", "pts/ptmx"},
};

/* What uid 0 may read about the kernel with no capability. */
static const List kernel_files =
    LIST("/proc/keys", "/proc/timer_list", "/proc/vmallocinfo", "/proc/slabinfo",
         "/proc/kpageflags", "/proc/kpagecount", "/proc/kpagecgroup");

static bool gather(MountSources *sources, const char *from, const char *to, uint64_t attributes,
                   Error *error) {
    AUTO_CLOSE int fd = open_real(from, O_PATH);
    int copy = mount_copy(fd, attributes);
    struct stat status;
    if (copy < 0 || fstat(copy, &status) < 0)
        return error_errno(error, "cannot bring %s into the sandbox", from);
    vec_push(&sources->list, (MountSource){to, copy, S_ISDIR(status.st_mode)});
    return true;
}

static bool gather_all(MountSources *sources, List paths, uint64_t attributes, Error *error) {
    LIST_EACH (path, paths)
        if (!gather(sources, path, path, attributes, error))
            return false;
    return true;
}

static bool gather_git_programs(const Plan *plan, MountSources *sources, Error *error) {
    AUTO_FREE char *folder = git_programs_share(plan, error);
    return folder && gather(sources, folder, SANDBOX_GIT_PROGRAMS, READONLY, error);
}

bool mounts_gather(const Plan *plan, MountSources *sources, Error *error) {
    AUTO_FREE char *home = realpath(plan->launch->home, NULL);
    const uint64_t writable = plan->launch->read_only ? READONLY : WRITABLE;
    if (!home_gather(&sources->home, plan, home ?: plan->launch->home, error) ||
        !gather_all(sources, sandbox_devices, DEVICE, error))
        return false;
    /* Under a name that ttyname() finds, as /dev/pts is a new one. */
    AUTO_FREE char *terminal = plan->launch->agent ? agent_env_terminal_path() : NULL;
    if (terminal && !gather(sources, terminal, "/dev/console", DEVICE, error))
        return false;
    if (plan->git_names.count && !gather_git_programs(plan, sources, error))
        return false;
    reach_as_caller(plan->launch);
    bool ok = gather_all(sources, strings_list(&plan->read), READONLY, error) &&
              gather_all(sources, strings_list(&plan->write), writable, error);
    reach_as_launcher();
    return ok && layers_gather(plan, home, sources, error);
}

/* From the deepest, since most of the way is there. A failure shows in the step that needs it. */
static void make_parents(const char *path) {
    AUTO_FREE char *parent = path_parent(path);
    if (mkdir(parent, 0755) == 0 || errno != ENOENT || streq(parent, path))
        return;
    make_parents(parent);
    mkdir(parent, 0755);
}

static bool make_node(const char *path, bool folder) {
    return (folder ? mkdir(path, 0755) : mknod(path, S_IFREG | 0444, 0)) == 0 || errno == EEXIST;
}

static bool make_place(const char *path, bool folder, Error *error) {
    if (make_node(path, folder))
        return true;
    make_parents(path);
    return make_node(path, folder) || error_errno(error, "cannot make %s in the sandbox", path);
}

static bool make_link(const char *path, const char *target, Error *error) {
    if (symlink(target, path) == 0 || errno == EEXIST)
        return true;
    make_parents(path);
    return symlink(target, path) == 0 || errno == EEXIST ||
           error_errno(error, "cannot make %s in the sandbox", path);
}

static bool make_private(const char *type, const char *path, List options, Error *error) {
    return make_place(path, true, error) && mount_new(type, path, options, error);
}

static bool mount_tmp(const Plan *plan, int *tmp, Error *error) {
    if (!make_place("/tmp", true, error))
        return false;
    if (*tmp >= 0)
        return mount_attach(*tmp, "/tmp", error);
    return quota_mount_tmpfs(plan->launch, "/tmp", error) &&
           ((*tmp = open("/tmp", O_PATH | O_CLOEXEC)) >= 0 ||
            error_errno(error, "cannot open /tmp"));
}

/* Nothing of the machine's is attached yet, so none of this can write to it. */
static bool make_skeleton(const Plan *plan, const MountSources *sources, int *tmp, Error *error) {
    if (!mount_tmp(plan, tmp, error) || !make_place(PINS, true, error) ||
        !make_place("/dev/shm", true, error) ||
        !quota_mount_tmpfs(plan->launch, "/dev/shm", error) ||
        !make_private("devpts", "/dev/pts", LIST("ptmxmode", "666"), error) ||
        !make_place(OTHER_PINS, true, error) || !masks_prepare(error) ||
        !settings_write(plan, SANDBOX_SETTINGS, error) || !git_socket_make(plan, error) ||
        !npmrc_write(plan->launch, SANDBOX_SETTINGS, error) ||
        (agent_env_is_wanted(plan->launch) &&
         !agent_env_populate(plan->launch, SANDBOX_SETTINGS, error)))
        return false;
    if (!make_place(SANDBOX_HOME, true, error) || !make_place(plan->home, true, error))
        return false;
    for (size_t i = 0; i < plan->alias_places.count; i++)
        if (!make_place(plan->alias_sources.data[i], true, error) ||
            !make_place(plan->alias_places.data[i], true, error))
            return false;
    VEC_EACH (source, &sources->list)
        if (!make_place(source->path, source->folder, error))
            return false;
    for (size_t i = 0; i < COUNT(device_links); i++)
        if (!make_link(device_links[i][0], device_links[i][1], error))
            return false;
    for (size_t i = 0; i < plan->links.count; i++)
        if (!path_within(plan->links.data[i], "/proc") &&
            !make_link(plan->links.data[i], plan->targets.data[i], error))
            return false;
    if (access(CHROMIUM_SETTINGS, F_OK) == 0 &&
        !file_create(CHROMIUM_SETTINGS, "postern", str(chromium_script), 0444, error))
        return false;
    /* A working folder that no allowed path shows is there, and empty. */
    AUTO_FREE char *in_cwd = path_join(plan->launch->cwd, "x");
    make_parents(in_cwd);
    make_link("/var/tmp", "/tmp", IGNORE_ERROR); /* last, since a grant there comes first */
    return true;
}

static bool bind_over(const char *from, const char *to, uint64_t attributes, Error *error) {
    AUTO_CLOSE int fd = open_real(from, O_PATH | O_NOFOLLOW);
    AUTO_CLOSE int copy = mount_copy(fd, attributes);
    return mount_attach(copy, to, error);
}

/*
 * A mount point cannot be renamed or removed through any mount in the namespace. So the pins are
 * bound onto themselves under a second copy of the allowed path: they hold, and yet files move in
 * and out of a pinned folder without EXDEV.
 */
static bool pin_within(const Plan *plan, const char *allowed_path, Error *error) {
    AUTO_CLOSE int top = -1;
    LIST_EACH (path, strings_list(&plan->pinned)) {
        if (!path_within(path, allowed_path))
            continue;
        if (top < 0) {
            AUTO_CLOSE int fd = open_real(allowed_path, O_PATH);
            if ((top = mount_copy(fd, WRITABLE)) < 0)
                return error_errno(error, "cannot mount %s", allowed_path);
        }
        if (!bind_over(path, path, WRITABLE, error))
            return false;
    }
    return top < 0 || mount_attach(top, allowed_path, error);
}

static bool seal(const Plan *plan, const char *folder, Error *error) {
    const char *kept = NULL;
    LIST_EACH (path, strings_list(&plan->unsealed))
        if (path_within(path, folder))
            kept = path;
    AUTO_CLOSE int fd = kept ? open_real(kept, O_PATH) : -1;
    AUTO_CLOSE int copy = mount_copy(fd, WRITABLE);
    return bind_over(folder, folder, READONLY, error) && (!kept || mount_attach(copy, kept, error));
}

static bool cover(const Plan *plan, Error *error) {
    LIST_EACH (folder, strings_list(&plan->sealed))
        if (!seal(plan, folder, error))
            return false;
    LIST_EACH (allowed_path, strings_list(&plan->write))
        if (!pin_within(plan, allowed_path, error))
            return false;
    LIST_EACH (path, strings_list(&plan->readonly))
        if (!bind_over(path, path, READONLY, error))
            return false;
    for (size_t i = 0; i < plan->hidden.count; i++)
        if (!mask_put(plan->hidden.data[i], plan->mask_shapes.data[i], &(bool){0}, error))
            return false;
    LIST_EACH (path, kernel_files)
        if (plan->launch->uid == 0 && !mask_put(path, "0", &(bool){0}, error))
            return false;
    return true;
}

static bool replace_in_etc(const char *name, Str text, Error *error) {
    AUTO_FREE char *path = path_join("/etc", name);
    AUTO_FREE char *own = path_join(SANDBOX_SETTINGS, name);
    AUTO_FREE char *real = realpath(path, NULL);
    return file_create(SANDBOX_SETTINGS, name, text, 0444, error) &&
           (real || make_place(path, false, error)) &&
           bind_over(own, real ?: path, READONLY, error);
}

static bool name_egress_listeners(const Plan *plan, Error *error) {
    SCOPED(Buf) names = {0};
    if (list_count(plan->launch->hosts))
        egress_listeners_put_names(plan->launch, &names);
    return (!names.len || replace_in_etc("hosts", buf_str(&names), error)) &&
           (!plan->launch->asks_for_hosts ||
            replace_in_etc("resolv.conf", str("nameserver " EGRESS_NAME_SERVER "\n"), error));
}

static bool name_home(const char *accounts, Error *error) {
    AUTO_FREE char *real = accounts ? realpath("/etc/passwd", NULL) : NULL;
    return !real || (file_create(SANDBOX_SETTINGS, "passwd", str(accounts), 0444, error) &&
                     bind_over(SANDBOX_SETTINGS "/passwd", real, READONLY, error));
}

/* After the masks, which an alias takes along. */
static bool bind_aliases(const Plan *plan, Error *error) {
    for (size_t i = 0; i < plan->alias_places.count; i++)
        if (!bind_over(plan->alias_sources.data[i], plan->alias_places.data[i], WRITABLE, error))
            return false;
    return true;
}

/* A folder comes before what lies in it. Of two sources for one path, the later covers the other.
 */
static int compare_sources(const void *left, const void *right) {
    const MountSource *a = *(MountSource *const *)left, *b = *(MountSource *const *)right;
    return strcmp(a->path, b->path) ?: (a > b) - (a < b);
}

static bool attach_sources(const MountSources *sources, Error *error) {
    VEC(const MountSource *) sorted = {0};
    bool ok = true;
    VEC_EACH (source, &sources->list)
        vec_push(&sorted, source);
    if (sorted.count)
        qsort(sorted.data, sorted.count, sizeof(*sorted.data), compare_sources);
    VEC_EACH (source, &sorted)
        ok = ok && mount_attach((*source)->copy, (*source)->path, error);
    vec_clear(&sorted);
    return ok;
}

bool mounts_build(const Plan *plan, MountSources *sources, int *tmp, Error *error) {
    bool ok = make_skeleton(plan, sources, tmp, error) &&
              (!plan->launch->read_only || mount_make_readonly("/tmp", error)) &&
              home_attach(&sources->home, plan, error) && attach_sources(sources, error) &&
              name_home(sources->home.accounts, error);
    VEC_EACH (source, &sources->list)
        close_fd(&source->copy);
    vec_clear(&sources->list);
    home_clear(&sources->home);
    return ok && name_egress_listeners(plan, error) && cover(plan, error) &&
           bind_aliases(plan, error) && mount_make_readonly("/", error);
}

/* What the sandbox does not show needs no cover. */
static bool lacks_readonly(const char *path) {
    AUTO_CLOSE int fd = open_real(path, O_PATH);
    struct statvfs mount;
    return fd < 0 ? errno != ENOENT : fstatvfs(fd, &mount) < 0 || !(mount.f_flag & ST_RDONLY);
}

/* Here the second copy is the hidden one, since jobs have their working folders in the first. */
static bool pin_aside(const Plan *plan, const char *allowed_path, const char *place, Error *error) {
    AUTO_CLOSE int fd = -1;
    bool ok = true;
    LIST_EACH (path, strings_list(&plan->pinned)) {
        if (!ok || !path_within(path, allowed_path))
            continue;
        if (fd < 0) {
            if ((fd = open_real(allowed_path, O_PATH)) < 0)
                return errno == ENOENT || error_errno(error, "cannot open %s", allowed_path);
            if (!bind_over(allowed_path, place, READONLY, error))
                return false;
        }
        AUTO_FREE char *aside = xprintf("%s%s", place, path + strlen(allowed_path));
        ok = bind_over(aside, aside, READONLY, error);
    }
    return (fd < 0 || bind_over(EMPTY_FOLDER, place, READONLY, error)) && ok;
}

/* The new pins hold before the last ones go, so that mounts do not pile up in a long run. */
static bool pin_anew(const Plan *plan, Error *error) {
    struct statx status = {0};
    statx(AT_FDCWD, PINS, 0, 0, &status);
    const bool taken = status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    LIST_EACH (allowed_path, strings_list(&plan->write))
        if (!pin_aside(plan, allowed_path, taken ? OTHER_PINS : PINS, error))
            return false;
    mount_remove_all(taken ? PINS : OTHER_PINS);
    return true;
}

/* `path` itself, and where the aliases show it. */
static void add_places(const Plan *plan, const char *path, Strings *places) {
    strings_add(places, path);
    for (size_t i = 0; i < plan->alias_places.count; i++) {
        const char *source = plan->alias_sources.data[i];
        if (path_within(path, source))
            strings_add_owned(places,
                              xprintf("%s%s", plan->alias_places.data[i], path + strlen(source)));
    }
}

bool mounts_update(const Plan *plan, MountUpdate update, Error *error) {
    SCOPED(Strings) readonly = {0};
    bool covered_more = false;
    if (update == UPDATE_MASKS) {
        masks_put_at_once(plan);
        return true;
    }
    if (!masks_tell_git(plan, error))
        return false;
    for (size_t i = 0; i < plan->hidden.count; i++) {
        SCOPED(Strings) places = {0};
        add_places(plan, plan->hidden.data[i], &places);
        LIST_EACH (path, strings_list(&places))
            if (!mask_put(path, plan->mask_shapes.data[i], &covered_more, error))
                return false;
    }
    LIST_EACH (path, strings_list(&plan->sealed))
        add_places(plan, path, &readonly);
    LIST_EACH (path, strings_list(&plan->readonly))
        add_places(plan, path, &readonly);
    LIST_EACH (path, strings_list(&readonly))
        if (lacks_readonly(path) && !(covered_more = seal(plan, path, error)))
            return false;
    return !(covered_more || update == UPDATE_PINS_TOO) || pin_anew(plan, error);
}
