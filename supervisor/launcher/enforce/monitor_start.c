#include "supervisor/launcher/enforce/monitor_start.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/confine/confine.h"
#include "protocol/ipc/link.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int monitor_files_open(MonitorFiles *files, const LaunchSpec *launch, Error *error) {
    AUTO_FREE char *program = executable_path("postern-monitor");
    int ends[2];
    if ((files->program = open(program, O_PATH | O_CLOEXEC)) < 0)
        error_errno(error, "cannot open %s", program);
    else if (launch->journal[0] &&
             (files->journal = open(launch->journal, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        error_errno(error, "cannot open the journal %s", launch->journal);
    else if (link_pair(ends, error)) {
        files->log = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
        files->link = ends[1];
        return ends[0];
    }
    return -1;
}

void monitor_files_close(MonitorFiles *files) {
    close_fd(&files->link);
    close_fd(&files->journal);
    close_fd(&files->program);
    close_fd(&files->log);
}

/* The descriptors in `files` lie above those that the monitor gets. All others close on exec. */
static _Noreturn void run_monitor(const MonitorFiles *files) {
    const char *const argv[] = {"postern-monitor", "--child", NULL}, *const env[] = {NULL};
    const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (dup2(null, 0) < 0 || dup2(null, 1) < 0 || dup2(files->log, 2) < 0 ||
        dup2(files->link, CHILD_LINK_FD) < 0 ||
        dup2(files->journal < 0 ? null : files->journal, MONITOR_JOURNAL_FD) < 0)
        _exit(1);
    syscall(SYS_close_range, MONITOR_JOURNAL_FD + 1, ~0U, CLOSE_RANGE_CLOEXEC);
    syscall(SYS_execveat, files->program, "", argv, env, AT_EMPTY_PATH);
    log_line("cannot run postern-monitor: %s", strerror(errno));
    _exit(1);
}

/* The capability counts only in the sandbox's user namespace. */
static bool become_account_that_traces(const LaunchSpec *launch) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const uint32_t tracing = CAP_TO_MASK(CAP_SYS_PTRACE);
    const struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = {
        {tracing, tracing, tracing}};
    return prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 &&
           (geteuid() != 0 || (setresgid(launch->gid, launch->gid, launch->gid) == 0 &&
                               setresuid(launch->uid, launch->uid, launch->uid) == 0)) &&
           syscall(SYS_capset, &header, kept) == 0 &&
           prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_PTRACE, 0, 0) == 0;
}

static _Noreturn void become_monitor(const MonitorFiles *files, const LaunchSpec *launch) {
    if (become_account_that_traces(launch))
        run_monitor(files);
    _exit(1);
}

pid_t monitor_start_below(MonitorFiles *files, const LaunchSpec *launch, Error *error) {
    drop_bounding_set(CAP_TO_MASK(CAP_SYS_PTRACE)); /* once, for both */
    /* NOLINTBEGIN(clang-analyzer-*fork): posix_spawn() cannot change the user */
    const pid_t pid = vfork();
    if (pid == 0)
        become_monitor(files, launch);
    /* NOLINTEND(clang-analyzer-*fork) */
    if (pid < 0)
        error_errno(error, "cannot start the monitor");
    monitor_files_close(files);
    return pid;
}

bool monitor_start_above(MonitorFiles *files, Error *error) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL); /* so that the monitor hears of an early end */
    const pid_t pid = fork();
    if (pid > 0)
        run_monitor(files);
    monitor_files_close(files);
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    return pid == 0 || error_errno(error, "cannot start the monitor");
}
