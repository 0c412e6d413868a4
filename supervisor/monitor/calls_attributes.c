/*
 * A file's length, mode, owner, times, extended attributes and flags. Landlock does not cover
 * these, so the monitor does each itself, wherever the file lies, through a descriptor that it has
 * looked at.
 */
#include "supervisor/monitor/request.h"

#include "supervisor/monitor/caller.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

#define MICROSECONDS 1000000

/* What a call has in memory. */
typedef struct Values {
    struct timespec times[2];
    char name[XATTR_NAME_MAX + 1];
    struct {
        uint64_t address;
        uint32_t size, flags;
    } xattr; /* as setxattrat() takes it */
    void *bytes;
} Values;

static void values_clear(Values *values) {
    free(values->bytes);
}
DEFINE_SCOPED(Values, values_clear)

static int read_times(const Request *request, struct timespec *times) {
    const uint64_t address = call_rest(request, 0);
    struct timeval fine[2] = {0};
    struct utimbuf coarse = {0};
    times[0].tv_nsec = times[1].tv_nsec = UTIME_NOW;
    if (!address)
        return 0;
    if (request->call->kind == HANDED_UTIMENS)
        return caller_read(request->thread, address, times, 2 * sizeof(*times));
    const bool is_coarse = request->call->kind == HANDED_UTIME;
    const int problem = is_coarse ? caller_read(request->thread, address, &coarse, sizeof(coarse))
                                  : caller_read(request->thread, address, fine, sizeof(fine));
    if (is_coarse) {
        fine[0].tv_sec = coarse.actime;
        fine[1].tv_sec = coarse.modtime;
    }
    for (size_t i = 0; !problem && i < COUNT(fine); i++) {
        if (fine[i].tv_usec < 0 || fine[i].tv_usec >= MICROSECONDS)
            return -EINVAL;
        times[i] = (struct timespec){fine[i].tv_sec, fine[i].tv_usec * 1000};
    }
    return problem;
}

static int read_bytes(const Request *request, uint64_t address, size_t size, Values *values) {
    values->bytes = xalloc(size + 1);
    return size ? caller_read(request->thread, address, values->bytes, size) : 0;
}

static int read_xattr(const Request *request, Values *values) {
    const HandedKind kind = request->call->kind;
    int problem = 0;
    if (kind == HANDED_SET_XATTR_ARGS) {
        problem = caller_read_sized(request->thread, call_rest(request, 1), call_rest(request, 2),
                                    &values->xattr, sizeof(values->xattr));
    } else if (kind == HANDED_SET_XATTR) {
        values->xattr.address = call_rest(request, 1);
        values->xattr.size = (uint32_t)MIN(call_rest(request, 2), UINT32_MAX);
        values->xattr.flags = (uint32_t)call_rest(request, 3);
    }
    if (problem || values->xattr.flags & ~(uint32_t)(XATTR_CREATE | XATTR_REPLACE))
        return problem ?: -EINVAL;
    problem = caller_read_text(request->thread, call_rest(request, 0), values->name,
                               sizeof(values->name));
    if (problem || !values->name[0])
        return problem && problem != -ENAMETOOLONG ? problem : -ERANGE;
    return values->xattr.size > XATTR_SIZE_MAX
               ? -E2BIG
               : read_bytes(request, values->xattr.address, values->xattr.size, values);
}

static int read_values(const Request *request, Values *values, ChangeKind *kind) {
    switch (request->call->kind) {
    case HANDED_TRUNCATE:
        *kind = CHANGE_TRUNCATE;
        return (off_t)call_rest(request, 0) < 0 ? -EINVAL : 0;
    case HANDED_CHMOD:
        *kind = CHANGE_CHMOD;
        return 0;
    case HANDED_CHOWN:
        *kind = CHANGE_CHOWN;
        return 0;
    case HANDED_UTIME:
    case HANDED_UTIMES:
    case HANDED_UTIMENS:
        *kind = CHANGE_TIMES;
        return read_times(request, values->times);
    case HANDED_IOCTL:
        *kind = CHANGE_XATTR;
        if ((uint32_t)call_rest(request, 0) == FS_IOC_SETFLAGS)
            return read_bytes(request, call_rest(request, 1), sizeof(int), values);
        return (uint32_t)call_rest(request, 0) == FS_IOC_FSSETXATTR
                   ? read_bytes(request, call_rest(request, 1), sizeof(struct fsxattr), values)
                   : -ENOTTY;
    default:
        *kind = CHANGE_XATTR;
        return read_xattr(request, values);
    }
}

/* Leaves `found->file` open. */
static int find(const Request *request, ChangeKind kind, Found *found) {
    const HandedCall *call = request->call;
    const Lookup lookup = call_lookup(request, call->folder, "", LAST_FOLLOW);
    const bool lacks_path = !call->path || !request->notice.data.args[call->path - 1];
    const bool by_times = kind == CHANGE_TIMES && lookup.folder != AT_FDCWD;
    const bool by_xattr = kind == CHANGE_XATTR && request->flags & AT_EMPTY_PATH;
    if (request->flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) ||
        (lacks_path && by_times && request->flags))
        return -EINVAL;
    if (!call->path || (lacks_path && (by_times || by_xattr))) {
        const int problem = lookup.folder < 0 ? -EBADF : resolve_descriptor(&lookup, found);
        return problem
                   ?: caller_file_is_path(lookup.thread, lookup.folder, found->file) ? -EBADF
                                                                                     : 0;
    }
    const int problem = call_find_file(request, false, request->flags, found);
    if (problem || found->file >= 0)
        return problem;
    found->file = open_plainly(found->entry.parent, found->name, O_PATH | O_NOFOLLOW, 0);
    return found->file < 0 || fstat(found->file, &found->entry.status) < 0 ? -errno : 0;
}

/* The sandbox may change what it may write, and what has no path: a pipe, a socket or a memfd. */
static int admit(const Found *found, ChangeKind kind) {
    const struct stat *status = &found->entry.status;
    struct statvfs mount;
    if (kind == CHANGE_TRUNCATE && !S_ISREG(status->st_mode))
        return S_ISDIR(status->st_mode) ? -EISDIR : -EINVAL;
    if (kind == CHANGE_CHMOD && S_ISLNK(status->st_mode))
        return -EOPNOTSUPP;
    if (found_is_watched(found) || (found->place && place_holds(found->place, found->file)) ||
        found->entry.path[0] != '/' || !status->st_nlink ||
        (kind == CHANGE_TIMES && S_ISCHR(status->st_mode))) /* touch /dev/null */
        return 0;
    if (fstatvfs(found->file, &mount) == 0 && mount.f_flag & ST_RDONLY)
        return -EROFS;
    return kind == CHANGE_TRUNCATE ? -EACCES : -EPERM;
}

static Answer set_flags(const Request *request, int file, void *bytes) {
    const bool is_open = !(fcntl(file, F_GETFL) & O_PATH);
    AUTO_CLOSE int again =
        is_open ? -1 : open(own_path(file).text, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (!is_open && again < 0)
        return -errno;
    return outcome(ioctl(is_open ? file : again, (uint32_t)call_rest(request, 0), bytes));
}

static Answer apply(const Request *request, ChangeKind kind, int file, const Values *values) {
    const uint64_t first = call_rest(request, 0);
    if (kind == CHANGE_TIMES)
        return outcome(utimensat(file, "", values->times, AT_EMPTY_PATH));
    if (kind == CHANGE_CHOWN)
        return outcome(
            fchownat(file, "", (uid_t)first, (gid_t)call_rest(request, 1), AT_EMPTY_PATH));
    if (request->call->kind == HANDED_IOCTL)
        return set_flags(request, file, values->bytes);
    const OwnPath path = own_path(file);
    if (kind == CHANGE_CHMOD)
        return outcome(chmod(path.text, (mode_t)first));
    if (kind == CHANGE_TRUNCATE)
        return outcome(truncate(path.text, (off_t)first));
    if (request->call->kind == HANDED_REMOVE_XATTR)
        return outcome(removexattr(path.text, values->name));
    return outcome(setxattr(path.text, values->name, values->bytes, values->xattr.size,
                            (int)values->xattr.flags));
}

Answer answer_attribute(const Request *request) {
    SCOPED(Values) values = {0};
    SCOPED(Found) found = FOUND_NONE;
    ChangeKind kind;
    Answer answer = read_values(request, &values, &kind);
    if (answer || (values.times[0].tv_nsec == UTIME_OMIT && values.times[1].tv_nsec == UTIME_OMIT))
        return answer;
    if ((answer = find(request, kind, &found) ?: admit(&found, kind)))
        return answer;
    Change change = change_at(request, kind, &found);
    change.mode = kind == CHANGE_CHMOD ? call_rest(request, 0) & ALLPERMS : 0;
    if ((answer = change_begin(request, &change, &found)))
        return answer;
    return change_end(&change, &found, apply(request, kind, found.file, &values));
}
