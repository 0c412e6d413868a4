#include "supervisor/launcher/enforce/probe.h"

#include "protocol/confine/landlock.h"
#include "protocol/confine/listener.h"
#include "supervisor/launcher/enforce/filter.h"
#include "supervisor/launcher/enforce/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct ProbeAccount {
    uid_t uid;
    gid_t gid;
} ProbeAccount;

static bool try_namespaces(ProbeAccount account, Error *error) {
    if (!namespaces_prepare(false, error) || !namespaces_pivot(error))
        return false;
    return geteuid() != 0 || (setgid(account.gid) == 0 && setuid(account.uid) == 0) ||
           error_errno(error, "cannot become user %u", account.uid);
}

static bool try_landlock(ProbeAccount account UNUSED, Error *error) {
    Landlock ruleset;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return landlock_begin(&ruleset, true, error) && landlock_enforce(&ruleset, error);
}

static bool try_seccomp(ProbeAccount account UNUSED, Error *error) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return filter_install(true, SOCKETS_NONE, false, error);
}

/* The answer comes by pipe, so that it does not matter who reaps the child. */
static bool try_in_child(bool (*attempt)(ProbeAccount, Error *), ProbeAccount account,
                         Error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    AUTO_CLOSE int answer = ends[0];
    AUTO_CLOSE int report = ends[1];
    error_set(error, "cannot start a process");
    pid_t child = attempt == try_namespaces ? namespaces_fork(false, error) : fork();
    if (child < 0)
        return false;
    if (child == 0) {
        if (attempt(account, error))
            error->text[0] = '\0';
        _exit(write(report, error, sizeof(*error)) < 0);
    }
    close_fd(&report);
    if (TEMP_FAILURE_RETRY(read(answer, error, sizeof(*error))) != sizeof(*error))
        error_set(error, "the attempt was killed");
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return !error->text[0];
}

void probe_run(Probe *probe, uid_t uid, gid_t gid) {
    const ProbeAccount account = {uid, gid};
    Error ignored;
    *probe = (Probe){0};
    probe->namespaces = try_in_child(try_namespaces, account, &probe->namespaces_problem);
    probe->landlock_abi = try_in_child(try_landlock, account, &ignored) ? landlock_abi() : 0;
    probe->seccomp = try_in_child(try_seccomp, account, &ignored);
    probe->no_monitor = monitor_obstacle();
    probe_assess(probe);
}

static void lose(Probe *probe, const char *what, const char *fix) {
    probe->losses[probe->loss_count++] = (Loss){what, fix};
}

static void assess_without_namespaces(Probe *probe) {
    static const char fix[] = NAMESPACES_FIX;
    lose(probe,
         "no namespaces: protected files inside a granted folder (.env, .git/hooks) are neither "
         "masked nor read-only",
         fix);
    lose(probe,
         "no namespaces: a sandbox can see other processes and which files exist, and change the "
         "mode and times of its user's files",
         fix);
    lose(probe,
         "no namespaces: a sandbox has no /tmp (only TMPDIR), no unix sockets and no loopback of "
         "its own",
         fix);
    lose(probe, "no namespaces: a program's children survive if both its launchers are killed",
         fix);
    if (probe->landlock_abi > 0 && probe->landlock_abi < 3)
        lose(probe, "Landlock is below ABI 3: a sandbox can truncate its user's files",
             "use Linux 6.2 or later");
    if (probe->landlock_abi > 0 && probe->landlock_abi < 6)
        lose(probe, "Landlock is below ABI 6: a sandbox can signal its user's other processes",
             "use Linux 6.12 or later");
}

void probe_assess(Probe *probe) {
    probe->loss_count = 0;
    if (!probe->seccomp)
        lose(probe, "no seccomp: system calls cannot be filtered",
             "use a kernel with CONFIG_SECCOMP_FILTER");
    if (probe->landlock_abi == 0)
        lose(probe,
             "no Landlock: Postern's own processes are not held to their folders, and only mounts "
             "can confine a sandbox's files",
             "use Linux 5.13 or later, with landlock in the kernel's lsm= list");
    if (!probe->namespaces)
        assess_without_namespaces(probe);
    else if (probe->landlock_abi == 1)
        lose(probe,
             "Landlock is at ABI 1, which forbids moving files: only mounts confine a sandbox's "
             "files",
             "use Linux 5.19 or later");
    if (probe->namespaces && probe->landlock_abi < 6)
        lose(probe,
             "Landlock is below ABI 6: a sandbox with network can reach abstract unix sockets, and "
             "any can end itself by killing its monitor",
             "use Linux 6.12 or later");
    if (probe->no_monitor)
        lose(probe, probe->no_monitor,
             "use Linux 5.19 or later with Landlock, where a seccomp listener is allowed; until "
             "then, changes are not recorded and cannot be undone");
    if (!probe->seccomp || (!probe->namespaces && probe->landlock_abi == 0))
        probe->level = PROTECTION_NONE;
    else
        probe->level = probe->loss_count ? PROTECTION_REDUCED : PROTECTION_FULL;
}

const char *protection_level_name(ProtectionLevel level) {
    static const char *const names[] = {"none", "reduced", "full"};
    return names[level];
}
