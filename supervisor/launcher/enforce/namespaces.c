#include "supervisor/launcher/enforce/namespaces.h"

#include "protocol/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* <sys/mount.h> has this, but clashes with <linux/mount.h> in some versions of glibc. */
#define UNMOUNT_DETACH 2

static bool write_proc(pid_t child, const char *name, const char *text, Error *error) {
    AUTO_FREE char *path = xprintf("/proc/%d/%s", child, name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    return (fd >= 0 && write(fd, text, strlen(text)) >= 0) ||
           error_errno(error, "cannot write %s", name);
}

/* Root maps every id that it has, so that it can build the sandbox for another account. */
static bool map_ids(pid_t child, const char *name, unsigned own_id, Error *error) {
    SCOPED(Buf) ours = {0};
    SCOPED(Buf) map = {0};
    AUTO_FREE char *path = xprintf("/proc/self/%s", name);
    if (geteuid() != 0)
        buf_printf(&map, "%u %u 1\n", own_id, own_id);
    else if (!file_read(path, 16 * KIB, &ours, error))
        return false;
    for (char *at = ours.data; at && at[strspn(at, " \n")];) {
        unsigned long range[3];
        for (size_t i = 0; i < COUNT(range); i++)
            range[i] = strtoul(at, &at, 10);
        buf_printf(&map, "%lu %lu %lu\n", range[0], range[0], range[2]);
    }
    return write_proc(child, name, buf_text(&map), error);
}

pid_t namespaces_fork(bool network, Error *error) {
    const unsigned long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC |
                                CLONE_NEWUTS | (network ? 0 : CLONE_NEWNET) | SIGCHLD;
    int gate[2];
    if (pipe2(gate, O_CLOEXEC) < 0) {
        error_errno(error, "cannot make a pipe");
        return -1;
    }
    AUTO_CLOSE int waiting = gate[0];
    AUTO_CLOSE int release = gate[1];
    /* Only the maps of a dumpable process belong to its user. */
    const int dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0);
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    pid_t child = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
    if (child == 0) {
        char go;
        close_fd(&release);
        if (TEMP_FAILURE_RETRY(read(waiting, &go, 1)) != 1)
            _exit(1);
        return 0;
    }
    bool mapped = (child > 0 || error_errno(error, "cannot create namespaces")) &&
                  (geteuid() == 0 || write_proc(child, "setgroups", "deny", error)) &&
                  map_ids(child, "uid_map", geteuid(), error) &&
                  map_ids(child, "gid_map", getegid(), error) &&
                  fd_write_all(release, str("y"), error);
    prctl(PR_SET_DUMPABLE, dumpable == 1, 0, 0, 0);
    close_fd(&release);
    if (!mapped && child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return mapped ? child : -1;
}

static bool loopback_up(Error *error) {
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return (fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &request) == 0) ||
           error_errno(error, "cannot bring up loopback");
}

static bool mount_change(int fd, const char *path, unsigned flags, struct mount_attr change) {
    return syscall(SYS_mount_setattr, fd, path, flags, &change, sizeof(change)) == 0;
}

bool namespaces_prepare(bool network, Error *error) {
    if (!network && !loopback_up(error))
        return false;
    return mount_change(AT_FDCWD, "/", AT_RECURSIVE,
                        (struct mount_attr){.propagation = MS_PRIVATE}) ||
           error_errno(error, "cannot make mounts private");
}

int mount_copy(int fd, uint64_t attributes) {
    const unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
    AUTO_CLOSE int copy =
        fd < 0 ? -1
               : (int)syscall(SYS_open_tree, fd, "", whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (copy < 0 || !mount_change(copy, "", whole, (struct mount_attr){.attr_set = attributes}))
        return -1;
    return steal_fd(&copy);
}

int mount_copy_writable(int fd) {
    AUTO_CLOSE int copy =
        (int)syscall(SYS_open_tree, fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    const struct mount_attr change = {.attr_clr = MOUNT_ATTR_RDONLY};
    return copy >= 0 && mount_change(copy, "", AT_EMPTY_PATH, change) ? steal_fd(&copy) : -1;
}

bool mount_attach(int copy, const char *path, Error *error) {
    AUTO_CLOSE int place = copy < 0 ? -1 : open_real(path, O_PATH | O_NOFOLLOW);
    return (place >= 0 && syscall(SYS_move_mount, copy, "", place, "",
                                  MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0) ||
           error_errno(error, "cannot mount %s", path);
}

int mount_create(const char *type, List options, unsigned attributes) {
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    for (List at = options; at && *at; at += 2)
        if (syscall(SYS_fsconfig, context, *at[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, at[0],
                    *at[1] ? at[1] : NULL, 0) < 0)
            return -1;
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes | MOUNT_ATTR_NOSUID);
}

bool mount_new(const char *type, const char *path, List options, Error *error) {
    AUTO_CLOSE int mount = mount_create(type, options, 0);
    return mount_attach(mount, path, error);
}

void mount_remove_all(const char *path) {
    while (syscall(SYS_umount2, path, UNMOUNT_DETACH) == 0)
        ;
}

bool mount_make_readonly(const char *path, Error *error) {
    return mount_change(AT_FDCWD, path, 0, (struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY}) ||
           error_errno(error, "cannot make %s read-only", path);
}

bool namespaces_pivot(Error *error) {
    /* Read-only, since uid 0 needs no capability to write /proc/sys. The kernel gives a new /proc
     * only while the old one is in sight. */
    AUTO_CLOSE int proc =
        mount_create("proc", NULL, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    if (proc < 0)
        return error_errno(error, "cannot mount /proc");
    AUTO_CLOSE int root = mount_create("tmpfs", LIST("mode", "755"), MOUNT_ATTR_NODEV);
    if (!mount_attach(root, "/", error))
        return false;
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        syscall(SYS_umount2, ".", UNMOUNT_DETACH) < 0 || chdir("/") < 0 || mkdir("/proc", 0755) < 0)
        return error_errno(error, "cannot change the root");
    return mount_attach(proc, "/proc", error);
}
