#include "auditd/db/descriptors.h"

#include "auditd/db/database.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

typedef struct GivenFile {
    const char *name;
    int fd;
} GivenFile;

static VEC(GivenFile) files;
static int scratch = -1;

static int file_named(const char *name) {
    int fd = -ENOENT;
    VEC_EACH (file, &files)
        if (streq(name, file->name))
            fd = file->fd;
    if (fd < 0)
        errno = -fd;
    return fd;
}

/* Refused the right to write, SQLite asks again without it, and then shares the WAL as a guest. */
static int open_given(const char *name, int flags, int mode UNUSED) {
    int fd = file_named(name);
    if (fd < 0)
        return -1;
    if ((flags & O_ACCMODE) == O_RDONLY || fd == scratch)
        return fcntl(fd, F_DUPFD_CLOEXEC, 0);
    errno = EACCES;
    return -1;
}

static int stat_given(const char *name, struct stat *status) {
    int fd = file_named(name);
    return fd < 0 ? -1 : fstat(fd, status);
}

static int access_given(const char *name, int mode UNUSED) {
    return file_named(name) < 0 ? -1 : 0;
}

/* SQLite would delete a side file that it takes for stale, or set its mode or owner. */
static int leave_file(const char *name UNUSED) {
    return 0;
}

static int leave_mode(int fd UNUSED, mode_t mode UNUSED) {
    return 0;
}

static int leave_owner(int fd UNUSED, uid_t uid UNUSED, gid_t gid UNUSED) {
    return 0;
}

void descriptors_add(const char *name, int fd) {
    sqlite3_vfs *vfs = database_vfs();
    vec_push(&files, (GivenFile){name, fd});
    vfs->xSetSystemCall(vfs, "open", (sqlite3_syscall_ptr)open_given);
    vfs->xSetSystemCall(vfs, "stat", (sqlite3_syscall_ptr)stat_given);
    vfs->xSetSystemCall(vfs, "access", (sqlite3_syscall_ptr)access_given);
    vfs->xSetSystemCall(vfs, "unlink", (sqlite3_syscall_ptr)leave_file);
    vfs->xSetSystemCall(vfs, "fchmod", (sqlite3_syscall_ptr)leave_mode);
    vfs->xSetSystemCall(vfs, "fchown", (sqlite3_syscall_ptr)leave_owner);
}

void descriptors_add_scratch(const char *name, int fd) {
    scratch = fd;
    descriptors_add(name, fd);
}
