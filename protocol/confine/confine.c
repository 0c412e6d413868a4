#include "protocol/confine/confine.h"

#include "protocol/base/clock.h"
#include "protocol/base/log.h"
#include "protocol/confine/landlock.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_GROUPS 1024
#define AS_BINARY_TREE 2

/* clang-format off */
static const List every_child = LIST(
    "brk", "munmap", "mremap", "madvise", "futex", "sched_yield",
    "clock_gettime", "gettimeofday", "getrandom", "getpid", "gettid",
    "epoll_ctl", "epoll_wait", "epoll_pwait", "epoll_pwait2", "poll", "ppoll",
    "read", "readv", "write", "writev", "recvmsg", "sendmsg", "shutdown", "close",
    "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall",
    "exit", "exit_group");

/* libc tries these for time zones, locales and sorting, and copes when they fail. */
static const List harmless_probes = LIST(
    "open", "openat", "access", "faccessat", "readlink", "readlinkat", "stat", "fstat",
    "newfstatat", "statx", "ioctl", "sysinfo", "prlimit64", "pipe", "pipe2");
/* clang-format on */

#ifdef __SANITIZE_ADDRESS__
/* The leak checker needs ptrace and /proc. Unit tests turn it back on. */
const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return "detect_leaks=0";
}
#endif

static bool parse_id(const char *text, unsigned *id) {
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    *id = (unsigned)value;
    return *text && !*end && value < UINT32_MAX;
}

bool child_start_parse(ChildStart *start, int argc, char **argv) {
    if (argc < 4 || argc > 5 || !streq(argv[1], "--child"))
        return false;
    start->folder = argv[4];
    AUTO_FREE char *gid = str_dup((Str){argv[3], strcspn(argv[3], "+")});
    start->service_user = !streq(gid, argv[3]);
    return parse_id(argv[2], &start->uid) && parse_id(gid, &start->gid);
}

/* Apart from switch_user(), since it reads /etc, which a chroot hides. */
static bool join_groups(uid_t uid, gid_t gid, Error *error) {
    gid_t groups[MAX_GROUPS] = {gid};
    int count = MAX_GROUPS;
    if (geteuid() != 0 || uid == 0)
        return true;
    const struct passwd *account = getpwuid(uid);
    if (!account || getgrouplist(account->pw_name, gid, groups, &count) < 0)
        count = 1;
    return setgroups((size_t)count, groups) == 0 || error_errno(error, "cannot set groups");
}

/* A drop copies the process's credentials, and a look does not. */
void drop_bounding_set(uint64_t kept) {
    int held;
    for (unsigned long capability = 0; (held = prctl(PR_CAPBSET_READ, capability, 0, 0, 0)) >= 0;
         capability++)
        if (held && !(kept >> capability & 1) && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return;
}

static bool switch_user(uid_t uid, gid_t gid, Error *error) {
    if (geteuid() != 0)
        return uid == geteuid() || error_set(error, "only root can become user %u", uid);
    return (setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0) ||
           error_errno(error, "cannot become user %u", uid);
}

bool drop_capabilities(Error *error) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    drop_bounding_set(0);
    return syscall(SYS_capset, &header, none) == 0 ||
           error_errno(error, "cannot drop capabilities");
}

/* Containers often grant only the wider of the two. The filter leaves it no way to write. */
static bool keep_reading_capability(Error *error) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3], kept[COUNT(held)] = {0};
    if (syscall(SYS_capget, &header, held) < 0)
        return error_errno(error, "cannot read capabilities");
    kept[0].effective = kept[0].permitted =
        (held[0].permitted & CAP_TO_MASK(CAP_DAC_READ_SEARCH))
            ?: (held[0].permitted & CAP_TO_MASK(CAP_DAC_OVERRIDE));
    return syscall(SYS_capset, &header, kept) == 0 ||
           error_errno(error, "cannot drop capabilities");
}

static bool drop_privileges(const ChildStart *start, const char *root, bool reads_as_root,
                            Error *error) {
    if (!start->service_user && !join_groups(start->uid, start->gid, error))
        return false;
    if (root && (chroot(root) < 0 || chdir("/") < 0))
        return error_errno(error, "cannot enter %s", root);
    drop_bounding_set(0);
    return switch_user(start->uid, start->gid, error) &&
           (reads_as_root && start->uid == 0 ? keep_reading_capability(error)
                                             : drop_capabilities(error));
}

bool child_become_user(const ChildStart *start, Error *error) {
    return drop_privileges(start, NULL, false, error) &&
           (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 ||
            error_errno(error, "cannot restrict the process"));
}

static bool restrict_process(const Confinement *confinement, pid_t parent, Error *error) {
    const struct rlimit none = {0, 0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        setrlimit(RLIMIT_CORE, &none) < 0 ||
        (!confinement->threads && setrlimit(RLIMIT_NPROC, &none) < 0))
        return error_errno(error, "cannot restrict the process");
    /* A change of user clears this, so it comes after. */
    if (!confinement->finishes_work &&
        (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent))
        return error_set(error, "the supervisor is gone");
    return true;
}

static bool restrict_files(const Confinement *confinement, bool in_root, Error *error) {
    Landlock ruleset;
    if (landlock_abi() == 0)
        return true;
    if (!landlock_begin(&ruleset, confinement->network, error))
        return false;
    LIST_EACH (path, confinement->read)
        if (!landlock_allow(&ruleset, path, ACCESS_READ, error))
            return false;
    LIST_EACH (path, confinement->list) /* one that is out of reach is found to be so later */
        landlock_allow(&ruleset, path, ACCESS_LIST, IGNORE_ERROR);
    List writable = in_root ? LIST("/") : confinement->write;
    LIST_EACH (path, writable)
        if (!landlock_allow(&ruleset, path, ACCESS_WRITE, error))
            return false;
    return landlock_enforce(&ruleset, error);
}

/* A call that this architecture lacks or multiplexes has a negative number, which libseccomp takes
 * too. A name that it does not know gets no rule, and so stays forbidden. */
static int add_rules(scmp_filter_ctx filter, uint32_t action, List names, List except) {
    int result = 0;
    LIST_EACH (name, names) {
        int number = seccomp_syscall_resolve_name(name);
        if (number != __NR_SCMP_ERROR && !list_has(except, name))
            result |= seccomp_rule_add(filter, action, number, 0);
    }
    return result;
}

/* Landlock may be absent, and its first versions let O_TRUNC through. */
static bool forbid_opening_to_write(Error *error) {
    static const scmp_datum_t flags[] = {O_WRONLY, O_RDWR, O_CREAT, O_TRUNC};
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    /* openat2 hides its flags from a filter. */
    int failed = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(openat2), 0);
    for (size_t i = 0; i < COUNT(flags); i++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(openat), 1,
                                   SCMP_A2(SCMP_CMP_MASKED_EQ, flags[i], flags[i]));
    if (!failed)
        failed = seccomp_load(filter);
    seccomp_release(filter);
    return !failed || error_set(error, "cannot install the seccomp filter");
}

static bool restrict_syscalls(const Confinement *confinement, Error *error) {
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_TRAP));
    const uint32_t allow = SCMP_ACT_ALLOW;
    const struct scmp_arg_cmp not_executable = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
    int failed = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    /* The kernel runs a new filter once for every system call, so a tree loads sooner. */
    failed |= seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, AS_BINARY_TREE);
    failed |= add_rules(filter, allow, every_child, NULL);
    failed |= add_rules(filter, allow, confinement->syscalls, NULL);
    SCOPED(Strings) handled = {0};
    strings_add_all(&handled, confinement->syscalls);
    if (confinement->open_hook)
        strings_add(&handled, "openat");
    failed |= add_rules(filter, SCMP_ACT_ERRNO(EACCES), harmless_probes, strings_list(&handled));
    /* Signals 0 to 63 but for SIGSYS, whatever the upper half holds. It is 31, or 12 on MIPS. */
    static_assert(SIGSYS < 32, "the last of these rules allows 32 to 63");
    failed |=
        seccomp_rule_add(filter, allow, SCMP_SYS(rt_sigaction), 1, SCMP_A0(SCMP_CMP_LT, SIGSYS));
    for (scmp_datum_t above = SIGSYS + 1; above < 32; above++)
        failed |=
            seccomp_rule_add(filter, allow, SCMP_SYS(rt_sigaction), 1, SCMP_A0(SCMP_CMP_EQ, above));
    failed |= seccomp_rule_add(filter, allow, SCMP_SYS(rt_sigaction), 1,
                               SCMP_A0(SCMP_CMP_MASKED_EQ, ~(scmp_datum_t)31, 32));
    failed |= seccomp_rule_add(filter, allow, SCMP_SYS(mmap), 1, not_executable);
    failed |= seccomp_rule_add(filter, allow, SCMP_SYS(mprotect), 1, not_executable);
    /* abort() signals its own process, and no other may be signalled. */
    failed |= seccomp_rule_add(filter, allow, SCMP_SYS(tgkill), 1,
                               SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid()));
    /* Not F_SETOWN, with which a descriptor signals any process. */
    static const int commands[] = {F_GETFL, F_SETFL,  F_GETFD,         F_SETFD,     F_GETLK,
                                   F_SETLK, F_SETLKW, F_DUPFD_CLOEXEC, F_SETPIPE_SZ};
    for (size_t i = 0; i < COUNT(commands); i++)
        failed |= seccomp_rule_add(filter, allow, SCMP_SYS(fcntl), 1,
                                   SCMP_A1(SCMP_CMP_EQ, (scmp_datum_t)commands[i]));
    if (confinement->threads) {
        /* clone3 hides its flags from a filter; libc falls back to clone. */
        failed |= add_rules(filter, SCMP_ACT_ERRNO(ENOSYS), LIST("clone3"), NULL);
        failed |= add_rules(filter, allow, LIST("set_robust_list", "rseq"), NULL);
        failed |= seccomp_rule_add(filter, allow, SCMP_SYS(clone), 1,
                                   SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
    }
    if (!failed)
        failed = seccomp_load(filter);
    seccomp_release(filter);
    return !failed || error_set(error, "cannot install the seccomp filter");
}

bool confine(const ChildStart *start, const Confinement *confinement, Error *error) {
    pid_t parent = getppid();
    const char *root = geteuid() == 0 ? confinement->root : NULL;
    log_with_time();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Both need what the filter then forbids. */
    tzset();
    loop();
    const bool reads_as_root = confinement->only_reads && confinement->reads_as_root;
    return (confinement->in_sandbox || drop_privileges(start, root, reads_as_root, error)) &&
           restrict_process(confinement, parent, error) &&
           (confinement->in_sandbox || restrict_files(confinement, root != NULL, error)) &&
           (!confinement->only_reads || forbid_opening_to_write(error)) &&
           trap_install(confinement->open_hook, error) && restrict_syscalls(confinement, error);
}
