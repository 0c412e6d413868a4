#include "supervisor/launcher/enforce/filter.h"

#include "protocol/base/text.h"

#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define AS_BINARY_TREE 2

/* clang-format off */
static const List forbidden = LIST(
    "setns", "mount", "umount2", "pivot_root", "chroot", "open_tree", "move_mount", "fsopen",
    "fsconfig", "fsmount", "fspick", "mount_setattr", "open_by_handle_at",
    "pidfd_getfd",
    "add_key", "request_key", "keyctl", "bpf", "perf_event_open", "userfaultfd", "fanotify_init",
    "init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "reboot",
    "swapon", "swapoff", "acct", "quotactl", "syslog", "iopl", "ioperm");

/* A program may trace. It reaches no process outside its namespaces or its Landlock domain, and
 * Postern's own inside them are not dumpable. The kernel filters a call after a tracer has changed
 * it, and every process in reach has this filter. */
static const List tracing = LIST("ptrace", "process_vm_readv", "process_vm_writev");

/* Programs take ENOSYS as a cue to use the older call, whose arguments a filter can see. */
static const List unavailable = LIST(
    "clone3", "io_uring_setup", "io_uring_enter", "io_uring_register");

static const List shared_ipc = LIST(
    "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget", "msgsnd",
    "msgrcv", "msgctl", "mq_open", "mq_unlink");
/* clang-format on */

/* A call that this architecture lacks or multiplexes has a negative number, which libseccomp takes
 * too. It refuses a name that it does not know, so that call is never left allowed. */
static int deny_all(scmp_filter_ctx filter, List names, int reason) {
    int failed = 0;
    LIST_EACH (name, names)
        failed |=
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(reason), seccomp_syscall_resolve_name(name), 0);
    return failed;
}

/* Masked, because the kernel ignores the upper half of an int argument. */
static int deny_if(scmp_filter_ctx filter, int call, unsigned argument, uint32_t mask,
                   uint32_t value) {
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                            SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

/* Landlock sees neither other protocols, nor Fast Open, nor a listen() that picks its own port. */
static int deny_all_but_tcp(scmp_filter_ctx filter, bool may_listen) {
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    int failed = may_listen ? 0 : deny_all(filter, LIST("listen"), EPERM);
    failed |= seccomp_rule_add(filter, refuse, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_GT, AF_INET6));
    failed |=
        seccomp_rule_add(filter, refuse, SCMP_SYS(socket), 1, SCMP_A2(SCMP_CMP_GT, IPPROTO_TCP));
    for (uint32_t value = 0; value < 16; value++) {
        if (value != AF_INET && value != AF_UNIX && value < AF_INET6)
            failed |= deny_if(filter, SCMP_SYS(socket), 0, UINT32_MAX, value);
        if (value != SOCK_STREAM)
            failed |= deny_if(filter, SCMP_SYS(socket), 1, 0xf, value);
    }
    failed |= deny_if(filter, SCMP_SYS(sendto), 3, MSG_FASTOPEN, MSG_FASTOPEN);
    failed |= deny_if(filter, SCMP_SYS(sendmmsg), 3, MSG_FASTOPEN, MSG_FASTOPEN);
    return failed | deny_if(filter, SCMP_SYS(sendmsg), 2, MSG_FASTOPEN, MSG_FASTOPEN);
}

static int deny_shared(scmp_filter_ctx filter, Sockets sockets, bool local) {
    const uint32_t type_bits = 0xf;
    int failed = deny_all(filter, shared_ipc, EPERM);
    if (!local)
        failed |= deny_if(filter, SCMP_SYS(socket), 0, UINT32_MAX, AF_UNIX);
    if (sockets == SOCKETS_TCP || sockets == SOCKETS_LOOPBACK)
        failed |= deny_all_but_tcp(filter, sockets == SOCKETS_LOOPBACK);
    if (sockets == SOCKETS_NONE)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(socket), 1,
                                   SCMP_A0(SCMP_CMP_NE, AF_UNIX));
    /* One end of a datagram pair can send to any path, and a raw pair is a datagram pair. */
    failed |= deny_if(filter, SCMP_SYS(socketpair), 1, type_bits, SOCK_DGRAM);
    failed |= deny_if(filter, SCMP_SYS(socketpair), 1, type_bits, SOCK_RAW);
    return failed | seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(prlimit64), 1,
                                     SCMP_A0(SCMP_CMP_NE, 0));
}

bool filter_install(bool namespaces, Sockets sockets, bool local, Error *error) {
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    int failed = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    /* The kernel runs a new filter once for every system call, so a tree loads sooner than a list.
     */
    failed |= seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, AS_BINARY_TREE);
    failed |= deny_all(filter, forbidden, EPERM);
    failed |= deny_all(filter, unavailable, ENOSYS);
    failed |= deny_if(filter, SCMP_SYS(unshare), 0, CLONE_NEWUSER, CLONE_NEWUSER);
    failed |= deny_if(filter, SCMP_SYS(clone), 0, CLONE_NEWUSER, CLONE_NEWUSER);
    failed |= deny_if(filter, SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCSTI);
    failed |= deny_if(filter, SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCLINUX);
    /* It reaches the hypervisor from any network namespace. */
    failed |= deny_if(filter, SCMP_SYS(socket), 0, UINT32_MAX, AF_VSOCK);
    if (!namespaces)
        failed |= deny_shared(filter, sockets, local);
    if (!failed)
        failed = seccomp_load(filter);
    seccomp_release(filter);
    return !failed || error_set(error, "cannot install the seccomp filter");
}

bool filter_forbid_tracing(Error *error) {
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    const bool failed = deny_all(filter, tracing, EPERM) || seccomp_load(filter);
    seccomp_release(filter);
    return !failed || error_set(error, "cannot install the seccomp filter");
}
