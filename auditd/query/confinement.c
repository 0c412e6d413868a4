#include "auditd/query/confinement.h"

#include "auditd/db/descriptors.h"
#include "protocol/ipc/places.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static bool is_read_only(int folder) {
    struct stat status;
    struct statvfs disk;
    return (fstat(folder, &status) == 0 && !(status.st_mode & S_IWUSR)) ||
           (fstatvfs(folder, &disk) == 0 && (disk.f_flag & ST_RDONLY));
}

/* SQLite reads nothing without the side files. In a read-only copy, which no writer can give them,
 * an empty one does as well. */
static int open_store_file(int folder, const char *file, const char *suffix, bool copy) {
    AUTO_FREE char *name = xprintf("%s%s", file, suffix);
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && suffix[0] && (copy || is_read_only(folder)))
        fd = memfd_create(suffix, MFD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Under root the service user owns the folder, and must not choose what root opens. */
static bool open_store_files(const ChildStart *start, const char *log_name, bool copy,
                             Error *error) {
    AUTO_CLOSE int folder = open(start->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return error_errno(error, "cannot open %s", start->folder);
    setfsgid(start->gid);
    setfsuid(start->uid);
    LIST_EACH (name, LIST(STORE_LOG, STORE_LOG "-wal", STORE_LOG "-shm"))
        descriptors_add(name, open_store_file(folder, log_name, name + strlen(STORE_LOG), copy));
    LIST_EACH (name, LIST("state.db", "state.db-wal", "state.db-shm"))
        descriptors_add(name, open_store_file(folder, "state.db", name + strlen("state.db"), copy));
    setfsuid(geteuid());
    setfsgid(getegid());
    return true;
}

/* The config may take the key from a variable of any name. */
static void wipe_environment(void) {
    for (char **variable = environ; *variable; variable++)
        if (!starts_with(*variable, "TZ=") && !starts_with(*variable, "TZDIR="))
            explicit_bzero(*variable, strlen(*variable));
}

static bool lock_in(const ChildStart *start, List syscalls, Error *error) {
    const Confinement confinement = {.syscalls = syscalls, .finishes_work = true};
    wipe_environment();
    if (!confine(start, &confinement, error))
        return false;
    signal(SIGPIPE, SIG_DFL);
    return true;
}

bool query_confine(const ChildStart *start, Error *error) {
    return lock_in(start, LIST(DESCRIPTORS_SYSCALLS), error);
}

bool query_confine_to_store(const ChildStart *start, const char *log_name, bool copy,
                            Error *error) {
    return open_store_files(start, log_name, copy, error) && query_confine(start, error);
}

bool query_confine_to_scratch(Error *error) {
    return lock_in(&(ChildStart){geteuid(), getegid()},
                   LIST(DESCRIPTORS_SYSCALLS, "pwrite64", "ftruncate"), error);
}
