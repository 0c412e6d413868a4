#include "reviewer/confinement.h"

#include "protocol/shell/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

SecretsScope reviewer_scope;

/* The path may lead elsewhere since the supervisor checked it, so a service user's own rights
 * decide. */
static bool enter(const ChildStart *start, Error *error) {
    if (start->service_user && (setegid(start->gid) < 0 || seteuid(start->uid) < 0))
        return error_errno(error, "cannot become user %u", start->uid);
    secrets_scope_find(&reviewer_scope, start->folder, start->uid);
    return resolve_enter(start->folder, error) && (!start->service_user || seteuid(0) == 0 ||
                                                   error_errno(error, "cannot finish the start"));
}

bool reviewer_confine(const ChildStart *start, Error *error) {
    if (!start->folder)
        return error_set(error, "a reviewer needs a workspace");
    if (!enter(start, error))
        return false;
    const Confinement confinement = {
        .read = LIST("."),
        .list = LIST(reviewer_scope.repository),
        .only_reads = true,
        .syscalls =
            LIST("openat", "readlink", "readlinkat", "fstat", "newfstatat", "fstatfs", "getdents64",
                 "lseek", "fgetxattr", "inotify_init1", "inotify_add_watch", "inotify_rm_watch"),
    };
    return confine(start, &confinement, error);
}
