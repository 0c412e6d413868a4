#include "supervisor/launcher/enforce/sandbox_init.h"

#include "supervisor/launcher/enforce/agent_env.h"
#include "supervisor/launcher/enforce/git_socket.h"
#include "supervisor/launcher/enforce/handed_calls.h"
#include "supervisor/launcher/enforce/home_guard.h"
#include "supervisor/launcher/enforce/mounts.h"
#include "supervisor/launcher/enforce/namespaces.h"
#include "supervisor/launcher/enforce/outer.h"
#include "supervisor/launcher/enforce/process_tree.h"
#include "supervisor/launcher/enforce/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LINK_FD = 3,
    TMP_FD = AGENT_ENV_SOCKET_FD + 1,
    MONITOR_LINK_FD,
    JOURNAL_FD,
    MONITOR_PROGRAM_FD,
    LOG_FD,
};

static Link *launcher_link; /* in the init process */

static _Noreturn void give_up(bool no_namespaces, const Error *error) {
    link_send(launcher_link, sandbox_failed, .no_namespaces = no_namespaces,
              .problem = error->text);
    link_drain(launcher_link, -1, IGNORE_ERROR);
    _exit(1);
}

static bool report_egress_listener(const char *target, int listener) {
    const int copy = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 &&
           link_send(launcher_link, egress_listener, .target = target, .listener = copy) &&
           link_drain(launcher_link, -1, IGNORE_ERROR);
}

/* Returns the sandbox's /tmp. `tmp` is the mount for that, or -1 if it is the launcher's first. */
static int build_mounts(const Plan *plan, int tmp) {
    MountSources sources = {0};
    Error error;
    if (!namespaces_prepare(plan->launch->network, &error))
        give_up(true, &error);
    if (!mounts_gather(plan, &sources, &error))
        give_up(false, &error);
    if (!namespaces_pivot(&error))
        give_up(true, &error);
    if (!mounts_build(plan, &sources, &tmp, &error))
        give_up(false, &error);
    return tmp;
}

/* Leaves each of `fds` at its index, unless it is -1, and nothing else. */
static bool arrange_descriptors(int *fds, int count) {
    for (int i = 0; i < count; i++)
        if (fds[i] >= 0 && (fds[i] = fcntl(fds[i], F_DUPFD, count)) < 0)
            return false;
    for (int i = 0; i < count; i++) {
        if (fds[i] < 0)
            close(i);
        else if (dup3(fds[i], i, i > STDERR_FILENO ? O_CLOEXEC : 0) < 0)
            return false;
    }
    return syscall(SYS_close_range, count, ~0U, 0) == 0;
}

/* Returns in a child. The init process exits with 0 only if the launcher has gone. */
static void fork_under_keeper(const Sandbox *sandbox) {
    Error error;
    int status;
    const pid_t init = fork();
    if (init < 0) {
        error_errno(&error, "cannot start a process");
        give_up(false, &error);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    if (init == 0)
        return;
    syscall(SYS_close_range, 0, ~0U, 0);
    if (TEMP_FAILURE_RETRY(waitpid(init, &status, WUNTRACED)) < 0)
        status = -1;
    descendants_end(NULL, 0);
    if (status == 0)
        shared_tmp_remove_scratch(sandbox->shared_tmp);
    _exit(0);
}

static bool has_own_network(const Sandbox *sandbox) {
    return sandbox->kind == SANDBOX_NAMESPACES && !sandbox->plan->launch->network;
}

/* A process can open its own namespaces only while it has not changed its user. */
static Message describe_sandbox(int tmp) {
    const int root = open("/", O_PATH | O_CLOEXEC);
    return *MESSAGE_OF(sandbox_built, .root = root,
                       .mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC),
                       .network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC),
                       .tmp = tmp >= 0 ? tmp : fcntl(root, F_DUPFD_CLOEXEC, 0));
}

static bool release_streams(Error *error) {
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    return (null >= 0 && dup2(null, 0) >= 0 && dup2(null, 1) >= 0 && dup2(null, 2) >= 0) ||
           error_errno(error, "cannot open /dev/null");
}

static bool become_account(Sandbox *sandbox, MonitorFiles *monitor, Error *error) {
    const LaunchSpec *launch = sandbox->plan->launch;
    if (sandbox->kind != SANDBOX_NAMESPACES)
        return account_become(launch, error);
    if (!sandbox->monitored)
        return account_become(launch, error) && home_guard_start(sandbox->plan, error);
    return sandbox_confine_monitor(sandbox, monitor, error) &&
           (sandbox->monitor = monitor_start_below(monitor, launch, error)) > 0 &&
           account_become(launch, error);
}

static bool may_share_loopback(const Sandbox *sandbox) {
    const LaunchSpec *launch = sandbox->plan->launch;
    return sandbox->kind == SANDBOX_LANDLOCK && launch->outer_sandbox && !launch->network &&
           !launch->read_only && landlock_abi() >= LANDLOCK_TCP_ABI;
}

/* From here on, the init process makes none of those calls itself. */
static bool hand_calls_over(const Sandbox *sandbox, Error *error) {
    const int listener = handed_calls_install(
        (Handover){sandbox->loopback, .stay_dumpable = sandbox->kind != SANDBOX_NAMESPACES}, error);
    return listener >= 0 && link_send(launcher_link, sandbox_listener, .listener = listener);
}

/* It is built with the first program's streams on 0 to 2, since an agent's terminal is part of its
 * sandbox. */
static _Noreturn void run_init(Sandbox *sandbox, const LaunchSpec *first, int link, int tmp,
                               MonitorFiles monitor) {
    const LaunchSpec *launch = sandbox->plan->launch;
    int fds[] = {first->in,
                 first->out,
                 first->err,
                 [LINK_FD] = link,
                 [AGENT_ENV_SOCKET_FD] = sandbox->run_socket,
                 [TMP_FD] = tmp,
                 [MONITOR_LINK_FD] = monitor.link,
                 [JOURNAL_FD] = monitor.journal,
                 [MONITOR_PROGRAM_FD] = monitor.program,
                 [LOG_FD] = monitor.log};
    Error error;
    const bool entered = quota_enter(&sandbox->quota, &error);
    /* A session of its own, so that what kills the launcher's group leaves it to clean up. */
    if (!arrange_descriptors(fds, COUNT(fds)) || setsid() < 0)
        _exit(1);
    monitor = (MonitorFiles){MONITOR_LINK_FD, monitor.journal < 0 ? -1 : JOURNAL_FD,
                             MONITOR_PROGRAM_FD, LOG_FD};
    launcher_link = link_new(LINK_FD, ROLE_INIT, ROLE_LAUNCHER, NULL);
    if (!entered)
        give_up(false, &error);
    if (sandbox->kind == SANDBOX_NAMESPACES)
        tmp = build_mounts(sandbox->plan, tmp < 0 ? -1 : TMP_FD);
    git_socket_report(sandbox->plan, launcher_link);
    link_drain(launcher_link, -1, IGNORE_ERROR);
    const Message built = describe_sandbox(tmp);
    if (!egress_listeners_open(&sandbox->listeners, launch, has_own_network(sandbox),
                               report_egress_listener, &error) ||
        !become_account(sandbox, &monitor, &error) ||
        (launch->agent && sandbox->kind == SANDBOX_LANDLOCK &&
         !agent_env_populate(launch, sandbox->settings, &error)))
        give_up(false, &error);
    if (sandbox->kind != SANDBOX_NAMESPACES)
        fork_under_keeper(sandbox);
    if (sandbox->kind == SANDBOX_LANDLOCK && sandbox->monitored &&
        (!sandbox_confine_monitor(sandbox, &monitor, &error) ||
         !monitor_start_above(&monitor, &error)))
        give_up(false, &error);
    sandbox->loopback =
        may_share_loopback(sandbox) && (sandbox->monitored || outer_tie_to_loopback());
    if (!sandbox_confine(sandbox, &error) || !release_streams(&error) ||
        (sandbox->monitored && !hand_calls_over(sandbox, &error)))
        give_up(false, &error);
    link_send_message(launcher_link, &built);
    programs_serve(sandbox, launcher_link);
    _exit(0);
}

static void take_built(SandboxInit *init, const Sandbox *sandbox, Message_sandbox_built *built) {
    SharedTmp *tmp = sandbox->shared_tmp;
    init->root = steal_fd(&built->root);
    init->mounts = steal_fd(&built->mounts);
    init->network = steal_fd(&built->network);
    if (sandbox->kind == SANDBOX_NAMESPACES && tmp->folder < 0) {
        tmp->mounts = fcntl(init->mounts, F_DUPFD_CLOEXEC, 0);
        tmp->folder = steal_fd(&built->tmp);
    }
}

static bool await_built(SandboxInit *init, const Sandbox *sandbox, uint64_t id, Link *supervisor,
                        Error *error) {
    AUTO(Link) *link =
        link_new(fcntl(init->link, F_DUPFD_CLOEXEC, 0), ROLE_LAUNCHER, ROLE_INIT, NULL);
    Message *message = link_wait(link, -1, error);
    if (message && message->type == MESSAGE_git_listener) {
        link_send_message(supervisor, message);
        message->git_listener.listener = -1;
        message = link_wait(link, -1, error);
    }
    for (; message && message->type == MESSAGE_egress_listener;
         message = link_wait(link, -1, error)) {
        link_send(supervisor, egress_listener, .id = id, .target = message->egress_listener.target,
                  .shared = !has_own_network(sandbox),
                  .listener = steal_fd(&message->egress_listener.listener));
        link_drain(supervisor, -1, IGNORE_ERROR);
    }
    if (message && message->type == MESSAGE_sandbox_listener) {
        init->listener = steal_fd(&message->sandbox_listener.listener);
        message = link_wait(link, -1, error);
    }
    if (message && message->type == MESSAGE_sandbox_failed)
        return error_set_code(error,
                              message->sandbox_failed.no_namespaces ? ERROR_REFUSED : ERROR_OTHER,
                              "%s", message->sandbox_failed.problem);
    if (!message || message->type != MESSAGE_sandbox_built)
        return error_set(error, "cannot start the sandbox's first process");
    take_built(init, sandbox, &message->sandbox_built);
    return true;
}

bool sandbox_init_start(SandboxInit *init, Sandbox *sandbox, const LaunchSpec *first,
                        Link *supervisor, Error *error) {
    const bool namespaces = sandbox->kind == SANDBOX_NAMESPACES;
    SharedTmp *shared = sandbox->shared_tmp;
    const uint64_t inodes = shared_tmp_inodes(shared);
    AUTO_CLOSE int tmp = -1;
    SCOPED(MonitorFiles) monitor = MONITOR_FILES_NONE;
    int ends[2];
    if ((namespaces && shared->folder >= 0 && (tmp = shared_tmp_copy(shared, error)) < 0) ||
        (sandbox->monitored &&
         (init->monitor = monitor_files_open(&monitor, sandbox->plan->launch, error)) < 0) ||
        !link_pair(ends, error)) {
        close_fd(&init->monitor);
        return false;
    }
    init->pid = namespaces ? namespaces_fork(sandbox->plan->launch->network, error) : fork();
    if (init->pid == 0)
        run_init(sandbox, first, ends[1], tmp, monitor);
    if (init->pid < 0 && namespaces)
        error->code = ERROR_REFUSED;
    else if (init->pid < 0)
        error_errno(error, "cannot start the sandbox's first process");
    close(ends[1]);
    init->link = ends[0];
    if (init->pid > 0 && await_built(init, sandbox, first->id, supervisor, error)) {
        shared->own_inodes += MAX(shared_tmp_inodes(shared), inodes) - inodes;
        return true;
    }
    const pid_t pid = init->pid;
    sandbox_init_kill(init);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return false;
}

void sandbox_init_kill(SandboxInit *init) {
    if (init->pid > 0) /* before its link closes, which it would take for the launcher's death */
        kill(init->pid, SIGKILL);
    init->pid = -1;
    close_fd(&init->link);
    close_fd(&init->root);
    close_fd(&init->mounts);
    close_fd(&init->network);
    close_fd(&init->monitor);
    close_fd(&init->listener);
}
