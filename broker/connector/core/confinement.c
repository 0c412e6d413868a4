#include "broker/connector/core/confinement.h"

#include "broker/connector/core/opener.h"

#include <errno.h>
#include <nss.h>
#include <seccomp.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* clang-format off */
static const List syscalls = LIST(
    "socket", "socketpair", "connect", "accept4",
    "getsockname", "getpeername", "getsockopt", "setsockopt",
    "sendto", "sendmmsg", "recvfrom", "pipe2", "eventfd2",
    "fstat", "newfstatat", "lseek",
    "uname", "getuid", "geteuid", "getgid", "getegid", "sched_getaffinity", "clock_nanosleep");

/* For a connector that has no opener: see opener.h. */
static const List own_opening = LIST(
    "openat", "landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self");
/* clang-format on */

/* These get an errno, since libc tries nscd and netlink and copes without. */
static bool narrow_arguments(Error *error) {
    const uint32_t refuse = SCMP_ACT_ERRNO(EACCES);
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    int failed =
        seccomp_rule_add(filter, refuse, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_GT, AF_INET6));
    for (scmp_datum_t family = 0; family < AF_INET6; family++)
        if (family != AF_INET)
            failed |=
                seccomp_rule_add(filter, refuse, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_EQ, family));
    /* Either end of a datagram pair can be aimed at a socket in the file system. */
    failed |= seccomp_rule_add(filter, refuse, SCMP_SYS(socketpair), 1,
                               SCMP_A1(SCMP_CMP_MASKED_EQ, SOCK_DGRAM, SOCK_DGRAM));
    if (!failed)
        failed = seccomp_load(filter);
    seccomp_release(filter);
    return !failed || error_set(error, "cannot install the seccomp filter");
}

bool connector_confine(const ChildStart *start, Error *error) {
    const bool has_opener = trap_can_hook_open();
    SCOPED(Strings) allowed = {0};
    strings_add_all(&allowed, syscalls);
    strings_add_all(&allowed, has_opener ? NULL : own_opening);
    const Confinement confinement = {.read = has_opener ? NULL : LIST("/"),
                                     .only_reads = !has_opener,
                                     .syscalls = strings_list(&allowed),
                                     .network = true,
                                     .threads = true,
                                     .open_hook = has_opener ? opener_open : NULL};
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) /* a sandbox's connection takes four */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Any other source of names is a library to load, and no code can be mapped from here on. */
    __nss_configure_lookup("hosts", "files dns");
    return (!has_opener || opener_start(start, error)) && narrow_arguments(error) &&
           confine(start, &confinement, error);
}
