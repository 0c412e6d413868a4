#include "supervisor/monitor/confinement.h"

/* clang-format off */
const Confinement monitor_confinement = {
    .in_sandbox = true,
    .threads = true,
    .finishes_work = true,
    .syscalls = LIST(
        /* Reading callers, and answering them. */
        "ioctl", "process_vm_readv", "pidfd_open", "pidfd_getfd", "prlimit64", "waitid", "pipe2",
        "landlock_create_ruleset",
        /* libc reads this with the rest of a thread's attributes. */
        "sched_getaffinity",
        /* Looking at files. */
        "open", "openat", "openat2", "stat", "lstat", "fstat", "newfstatat", "statx", "fstatfs",
        "readlink", "readlinkat", "access", "faccessat", "faccessat2", "getdents64", "pread64",
        "lseek", "fcntl", "getuid", "geteuid", "getgid", "getegid",
        /* Their calls. */
        "umask", "mkdirat", "mknodat", "symlinkat", "linkat", "renameat", "renameat2", "unlinkat",
        "truncate", "chmod", "fchmodat", "fchownat", "utimensat", "setxattr", "removexattr",
        "chdir", "fchdir", "bind", "socket", "getsockopt", "setsockopt",
        /* The journal, and the other steps. */
        "pwrite64", "ftruncate", "fallocate", "sendfile", "flock", "fchmod", "fsync",
        "fdatasync", "fsetxattr", "memfd_create", "dup3", "nanosleep", "clock_nanosleep",
        "fgetxattr", "inotify_init1", "inotify_add_watch", "inotify_rm_watch"),
};
/* clang-format on */
