#include "broker/connector/confinement.h"

#include "protocol/runtime/landlock.h"
#include "protocol/runtime/log.h"

#include <errno.h>
#include <fcntl.h>
#include <nss.h>
#include <seccomp.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* clang-format off */
static const List syscalls = LIST(
    "socket", "socketpair", "connect", "accept4",
    "getsockname", "getpeername", "getsockopt", "setsockopt",
    "sendto", "sendmmsg", "recvfrom", "pipe2", "eventfd2",
    "openat", "fstat", "newfstatat", "lseek", "getdents64",
    "uname", "getuid", "geteuid", "getgid", "getegid", "sched_getaffinity", "clock_nanosleep",
    "landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self");

static const List system_files = LIST(
    "/etc/hosts", "/etc/host.conf", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/gai.conf",
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ca-certificates", "/etc/pki/tls/certs",
    "/etc/pki/ca-trust", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates");
/* clang-format on */

/* These get an errno, since libc tries nscd and netlink and copes without. */
static bool narrow_arguments(Error *error) {
    static const scmp_datum_t write_flags[] = {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC};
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
    for (size_t i = 0; i < COUNT(write_flags); i++)
        failed |= seccomp_rule_add(filter, refuse, SCMP_SYS(openat), 1,
                                   SCMP_A2(SCMP_CMP_MASKED_EQ, write_flags[i], write_flags[i]));
    if (!failed)
        failed = seccomp_load(filter);
    seccomp_release(filter);
    return !failed || error_set(error, "cannot install the seccomp filter");
}

bool connector_confine(const ChildStart *start, Error *error) {
    const Confinement confinement = {
        .read = LIST("/"), .syscalls = syscalls, .network = true, .threads = true};
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) /* a sandbox's connection takes four */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Any other source of names is a library to load, and no code can be mapped from here on. */
    __nss_configure_lookup("hosts", "files dns");
    return narrow_arguments(error) && confine(start, &confinement, error);
}

bool connector_confine_reading(List ca_paths, Error *error) {
    Landlock ruleset;
    if (landlock_abi() == 0)
        return true;
    if (!landlock_begin(&ruleset, true, error))
        return false;
    /* A file that is left out only fails the requests that need it, and they say so. */
    LIST_EACH (path, system_files)
        if (!landlock_allow(&ruleset, path, ACCESS_READ, error))
            log_line("%s", error->text);
    LIST_EACH (path, ca_paths)
        if (!landlock_allow(&ruleset, path, ACCESS_READ, error))
            log_line("%s", error->text);
    return landlock_enforce(&ruleset, error);
}
