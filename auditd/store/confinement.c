#include "auditd/store/confinement.h"

#include <sys/stat.h>
#include <unistd.h>

bool auditd_confine(const ChildStart *start, Error *error) {
    const Confinement confinement = {
        .root = ".",
        .write = LIST("."),
        .syscalls = LIST("open", "openat", "stat", "lstat", "fstat", "newfstatat", "statx",
                         "access", "faccessat", "lseek", "pread64", "pwrite64", "fsync",
                         "fdatasync", "ftruncate", "unlink", "unlinkat", "fchmod", "fchown",
                         "geteuid", "flock", "renameat2", "nanosleep", "clock_nanosleep"),
        .finishes_work = true,
    };
    if (!start->folder)
        return error_set(error, "auditd needs a folder");
    if (chdir(start->folder) < 0)
        return error_errno(error, "cannot enter %s", start->folder);
    umask(077);
    return confine(start, &confinement, error);
}
