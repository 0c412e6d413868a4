#include "protocol/base/file.h"

#include "protocol/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

bool fd_read_all(int fd, size_t max, Buf *out, Error *error) {
    for (size_t total = 0; total <= max;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buf_reserve(out, 16 * KIB), 16 * KIB));
        if (got < 0)
            return error_errno(error, "cannot read");
        if (got == 0)
            return true;
        buf_resize(out, out->len + (size_t)got);
        total += (size_t)got;
    }
    errno = EFBIG;
    return error_set(error, "larger than the limit of %zu bytes", max);
}

bool file_read(const char *path, size_t max, Buf *out, Error *error) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    return fd_read_all(fd, max, out, error) || error_prefix(error, "%s", path);
}

int open_real(const char *path, int flags) {
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    const int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    if (fd >= 0 || errno != ENOSYS || flags & (O_CREAT | O_TRUNC))
        return fd;
    /* Before Linux 6.2, a monitor withholds that call from its sandbox. */
    AUTO_CLOSE int opened = open(path, flags | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *real = opened < 0 ? NULL : fd_path(opened);
    if (real && streq(real, path))
        return steal_fd(&opened);
    errno = opened < 0 ? errno : ELOOP;
    return -1;
}

char *fd_path(int fd) {
    AUTO_FREE char *link = xprintf("/proc/self/fd/%d", fd);
    char path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof(path));
    return length < 0 ? NULL : str_dup((Str){path, (size_t)length});
}

bool fd_write_all(int fd, Str bytes, Error *error) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t wrote = TEMP_FAILURE_RETRY(write(fd, bytes.data + done, bytes.len - done));
        if (wrote < 0)
            return error_errno(error, "cannot write");
        done += (size_t)wrote;
    }
    return true;
}

bool read_regular(const char *real_path, size_t max, Buf *out) {
    AUTO_CLOSE int fd = open_real(real_path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           fd_read_all(fd, max, out, IGNORE_ERROR);
}

bool file_create(const char *folder, const char *name, Str text, mode_t mode, Error *error) {
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd >= 0 ? fd_write_all(fd, text, error) : error_errno(error, "cannot write %s", path);
}

mode_t umask_get(void) {
    mode_t mask = umask(077);
    umask(mask);
    return mask;
}

bool path_exists(const char *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder, name);
    struct stat status;
    return stat(path, &status) == 0;
}

bool folder_make(const char *path, Error *error) {
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    if (errno == ENOENT) {
        AUTO_FREE char *copy = xstrdup(path);
        const char *parent = dirname(copy);
        if (!streq(parent, path) && !folder_make(parent, error))
            return false;
        if (mkdir(path, 0700) == 0 || errno == EEXIST)
            return true;
    }
    return error_errno(error, "cannot make the folder %s", path);
}

bool folder_sync(const char *path, Error *error) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && fsync(fd) == 0) || error_errno(error, "cannot sync the folder %s", path);
}

char *executable_path(const char *name) {
    /* Remembered, because the link goes stale when an upgrade replaces the file. */
    static char *self;
    if (!self) {
        self = realpath("/proc/self/exe", NULL);
        if (!self)
            log_fatal("cannot find my own executable: %s", strerror(errno));
        *strrchr(self, '/') = '\0';
    }
    return xprintf("%s/%s", self, name);
}

void folder_remove(const char *path) {
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_D)
            chmod(entry->fts_accpath, 0700);
        else
            unlinkat(AT_FDCWD, entry->fts_accpath, entry->fts_info == FTS_DP ? AT_REMOVEDIR : 0);
    }
    if (walk)
        fts_close(walk);
}

/* The kernel gives a lease only on a file that has no writer. Should one come while it is held, the
 * signal is one that is ignored. A network file system refuses for reasons of its own too. */
Writers fd_writers(int fd) {
    struct statfs system;
    if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
        fcntl(fd, F_SETLEASE, F_UNLCK);
        return WRITERS_NONE;
    }
    if (errno != EAGAIN || fstatfs(fd, &system) < 0)
        return WRITERS_UNKNOWN;
    const uint32_t type = (uint32_t)system.f_type;
    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC
               ? WRITERS_UNKNOWN
               : WRITERS_SOME;
}
