/* audit.db by way of three read-only descriptors, for a process that can open no file. */
#include "auditd/console/console.h"
#include "auditd/store/audit_log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static struct {
    const char *suffix;
    int fd;
} files[] = {{"", -1}, {"-wal", -1}, {"-shm", -1}};

static int file_named(const char *name) {
    for (size_t i = 0; i < COUNT(files) && starts_with(name, audit_log_schema.file); i++)
        if (streq(name + strlen(audit_log_schema.file), files[i].suffix))
            return files[i].fd;
    errno = ENOENT;
    return -1;
}

/* Refused the right to write, SQLite asks again without it, and then shares the WAL as a guest. */
static int open_given(const char *name, int flags, int mode UNUSED) {
    int fd = file_named(name);
    if (fd < 0)
        return -1;
    if ((flags & O_ACCMODE) == O_RDONLY)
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

/* SQLite would set the mode or owner of a side file. */
static int leave_mode(int fd UNUSED, mode_t mode UNUSED) {
    return 0;
}

static int leave_owner(int fd UNUSED, uid_t uid UNUSED, gid_t gid UNUSED) {
    return 0;
}

Database *log_open(Message_console_start *start, Error *error) {
    sqlite3_vfs *vfs = database_vfs();
    Database *audit_log = NULL;
    files[0].fd = steal_fd(&start->log);
    files[1].fd = steal_fd(&start->wal);
    files[2].fd = steal_fd(&start->shm);
    vfs->xSetSystemCall(vfs, "open", (sqlite3_syscall_ptr)open_given);
    vfs->xSetSystemCall(vfs, "stat", (sqlite3_syscall_ptr)stat_given);
    vfs->xSetSystemCall(vfs, "access", (sqlite3_syscall_ptr)access_given);
    vfs->xSetSystemCall(vfs, "fchmod", (sqlite3_syscall_ptr)leave_mode);
    vfs->xSetSystemCall(vfs, "fchown", (sqlite3_syscall_ptr)leave_owner);
    if (database_open_to_read(&audit_log_schema, &audit_log, error) && !audit_log)
        error_set(error, "nothing has been recorded yet");
    return audit_log;
}
