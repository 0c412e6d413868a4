#include "reviewer/confinement.h"

#include "protocol/shell/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <unistd.h>

/* Landlock may be absent, and its first versions let O_TRUNC through. */
static bool forbid_opening_to_write(Error *error) {
    static const scmp_datum_t flags[] = {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC};
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    int failed = 0;
    for (size_t i = 0; i < COUNT(flags); i++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(openat), 1,
                                   SCMP_A2(SCMP_CMP_MASKED_EQ, flags[i], flags[i]));
    if (!failed)
        failed = seccomp_load(filter);
    seccomp_release(filter);
    return !failed || error_set(error, "cannot install the seccomp filter");
}

/* The path may lead elsewhere since the supervisor checked it, so a service user's own rights
 * decide. */
static bool enter(const ChildStart *start, Error *error) {
    if (start->service_user && (setegid(start->gid) < 0 || seteuid(start->uid) < 0))
        return error_errno(error, "cannot become user %u", start->uid);
    return resolve_enter(start->folder, error) && (!start->service_user || seteuid(0) == 0 ||
                                                   error_errno(error, "cannot finish the start"));
}

bool reviewer_confine(const ChildStart *start, Error *error) {
    if (!start->folder)
        return error_set(error, "a reviewer needs a workspace");
    const Confinement confinement = {
        .read = LIST("."),
        .syscalls = LIST("openat", "readlink", "readlinkat", "fstat", "newfstatat", "fstatfs"),
    };
    return enter(start, error) && forbid_opening_to_write(error) &&
           confine(start, &confinement, error);
}
