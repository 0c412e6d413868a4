#include "supervisor/launcher/enforce/sandbox_init.h"

#include "protocol/base/file.h"
#include "supervisor/launcher/enforce/agent_env.h"
#include "supervisor/launcher/enforce/home_guard.h"
#include "supervisor/launcher/enforce/mounts.h"
#include "supervisor/launcher/enforce/namespaces.h"
#include "supervisor/launcher/enforce/outer.h"
#include "supervisor/launcher/enforce/recheck.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHANNEL_FD 3
#define EGRESS_LISTENER_MARK 'D'
#define STATUS_KILLED W_EXITCODE(0, SIGKILL)

/* The init process sends its egress listeners, a Start and its sentence, and at the end the wait
 * status. A byte from the launcher is a signal to pass on. */
static void report(int fd, Start start, const char *problem) {
    AUTO_FREE char *packet = xprintf("%c%s", '0' + start, problem);
    send(fd, packet, strlen(packet), MSG_NOSIGNAL);
}

typedef union OneDescriptor {
    char bytes[CMSG_SPACE(sizeof(int))];
    struct cmsghdr header;
} OneDescriptor;

static bool report_egress_listener(const char *target, int listener) {
    AUTO_FREE char *packet = xprintf("%c%s", EGRESS_LISTENER_MARK, target);
    OneDescriptor control = {0};
    control.header =
        (struct cmsghdr){CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &listener, sizeof(int));
    const struct msghdr message = {.msg_iov = &(struct iovec){packet, strlen(packet)},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = sizeof(control)};
    return sendmsg(CHANNEL_FD, &message, MSG_NOSIGNAL) >= 0;
}

static void pass_on_egress_listeners(const SandboxInit *init, bool shared) {
    for (char mark; TEMP_FAILURE_RETRY(recv(init->channel, &mark, 1, MSG_PEEK)) == 1 &&
                    mark == EGRESS_LISTENER_MARK;) {
        char packet[KIB / 2] = "";
        OneDescriptor control = {0};
        struct msghdr message = {.msg_iov = &(struct iovec){packet, sizeof(packet) - 1},
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = sizeof(control)};
        int listener;
        if (recvmsg(init->channel, &message, MSG_CMSG_CLOEXEC) < 0 || !message.msg_controllen)
            continue;
        memcpy(&listener, CMSG_DATA(&control.header), sizeof(int));
        link_send(init->supervisor, egress_listener, packet + 1, shared, listener);
        link_drain(init->supervisor, -1, IGNORE_ERROR);
    }
}

/* False if the other end closed without a report. */
static bool receive_report(int fd, Start *start, Error *error) {
    char packet[sizeof(error->text)] = "";
    if (TEMP_FAILURE_RETRY(recv(fd, packet, sizeof(packet) - 1, 0)) <= 0)
        return false;
    *start = (Start)(packet[0] - '0');
    error_set(error, "%s", packet + 1);
    return true;
}

static _Noreturn void give_up(int fd, Start start, const Error *error) {
    report(fd, start, error->text);
    _exit(1);
}

static bool make_channel(int ends[2], Error *error) {
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ||
           error_errno(error, "cannot make a socket pair");
}

static bool is_own_child(const char *pid) {
    AUTO_FREE char *path = xprintf("/proc/%s/stat", pid);
    SCOPED(Buf) line = {0};
    if (!file_read(path, 4 * KIB, &line, IGNORE_ERROR))
        return false;
    const char *name_end = strrchr(buf_text(&line), ')'); /* then the state and the parent */
    return name_end && strtol(name_end + strlen(") S "), NULL, 10) == getpid();
}

/* A child's pid cannot be reused before we reap it, so this hits nothing else. */
static void kill_children(void) {
    DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && is_own_child(entry->d_name))
            kill(pid, SIGKILL);
    }
    if (proc)
        closedir(proc);
}

/* For a subreaper: the children of each process that dies become ours, until none is left. */
static void end_descendants(void) {
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
        if (reaped > 0)
            continue;
        kill_children();
        waitpid(-1, NULL, __WALL);
    }
}

static _Noreturn void run_program(const Sandbox *sandbox, int failure) {
    const Plan *plan = sandbox->plan;
    Strings env = {0}, changed = {0}, entry = {0};
    Error error;
    sandbox_environment(sandbox, &env);
    if (!sandbox_enter(sandbox, &error))
        give_up(failure, START_FAILED, &error);
    if (!recheck_evidence(plan->launch->evidence, &changed, &error))
        give_up(failure, START_REFUSED, &error);
    if (plan->launch->agent) {
        agent_env_argv(sandbox, &entry);
        execve(entry.data[0], (char *const *)strings_list(&entry), env.data);
        error_errno(&error, "cannot run %s in the sandbox", entry.data[0]);
        give_up(failure, START_FAILED, &error);
    }
    execvpe(plan->program, (char *const *)plan->launch->argv, env.data);
    if ((errno == ENOENT || errno == EACCES) && sandbox->kind != SANDBOX_OPEN)
        error_errno(&error,
                    "cannot run %s (if it, its link's target or its interpreter lies outside the "
                    "sandbox, add that folder to sandbox.read)",
                    plan->program);
    else
        error_errno(&error, "cannot run %s", plan->program);
    give_up(failure, START_FAILED, &error);
}

static void build_mounts(const Plan *plan) {
    MountSources sources = {0};
    Error error;
    if (!namespaces_prepare(plan->launch->network, &error))
        give_up(CHANNEL_FD, START_NO_NAMESPACES, &error);
    if (!mounts_gather(plan, &sources, &error))
        give_up(CHANNEL_FD, START_FAILED, &error);
    if (!namespaces_pivot(&error))
        give_up(CHANNEL_FD, START_NO_NAMESPACES, &error);
    if (!mounts_build(plan, &sources, &error))
        give_up(CHANNEL_FD, START_FAILED, &error);
}

static pid_t start_program(Sandbox *sandbox) {
    int ends[2];
    Error error;
    const LaunchSpec *launch = sandbox->plan->launch;
    const bool unpopulated = launch->agent && sandbox->kind == SANDBOX_LANDLOCK;
    if (!account_become(launch, &error) ||
        (sandbox->kind == SANDBOX_NAMESPACES && !home_guard_start(sandbox->plan, &error)) ||
        (unpopulated && !agent_env_populate(launch, sandbox->settings, &error)) ||
        !make_channel(ends, &error))
        give_up(CHANNEL_FD, START_FAILED, &error);
    AUTO_CLOSE int outcome = ends[0];
    sandbox->loopback = sandbox->kind == SANDBOX_LANDLOCK && launch->outer_sandbox &&
                        !launch->network && !launch->read_only && outer_tie_to_loopback();
    pid_t program = fork();
    if (program < 0) {
        error_errno(&error, "cannot start a process");
        give_up(CHANNEL_FD, START_FAILED, &error);
    }
    if (program == 0)
        run_program(sandbox, ends[1]);
    close(ends[1]);
    for (int fd = 0; fd < CHANNEL_FD; fd++)
        close(fd);
    Start start;
    if (receive_report(outcome, &start, &error))
        give_up(CHANNEL_FD, start, &error);
    report(CHANNEL_FD, START_RUNNING, "");
    return program;
}

/* After SIGTERM a server's whole tree is awaited: a wrapper such as npx or sh dies of it at once,
 * while the server behind it may still be saving. */
static int watch(pid_t program, bool is_server, int child_signals, pid_t tree) {
    int outcome = -1;
    for (bool awaits_all = false;;) {
        int status;
        pid_t reaped;
        while ((reaped = waitpid(-1, &status, WNOHANG)) > 0)
            if (WIFSTOPPED(status)) /* it asked to be traced by its parent, which is this */
                ptrace(PTRACE_DETACH, reaped, 0L,
                       WSTOPSIG(status) == SIGTRAP ? 0L : WSTOPSIG(status));
            else if (reaped == program)
                outcome = status;
        if (outcome >= 0 && (!awaits_all || reaped < 0))
            return outcome;
        struct pollfd ready[] = {{CHANNEL_FD, POLLIN, 0}, {child_signals, POLLIN, 0}};
        char got[sizeof(struct signalfd_siginfo)];
        poll(ready, COUNT(ready), -1);
        if (read(ready[ready[0].revents ? 0 : 1].fd, got, sizeof(got)) <= 0)
            return STATUS_KILLED;
        if (!ready[0].revents)
            continue;
        awaits_all |= is_server && got[0] == SIGTERM;
        kill(got[0] == SIGTERM ? tree : -program, got[0]);
    }
}

/* Leaves the program's pipes on 0 to 2, the channel on CHANNEL_FD, an agent's socket after it, and
 * nothing else. */
static bool arrange_descriptors(const Sandbox *sandbox, int channel) {
    const LaunchSpec *launch = sandbox->plan->launch;
    return dup2(launch->in, 0) >= 0 && dup2(launch->out, 1) >= 0 && dup2(launch->err, 2) >= 0 &&
           dup3(channel, CHANNEL_FD, O_CLOEXEC) >= 0 &&
           (!launch->agent || dup2(sandbox->run_socket, AGENT_ENV_SOCKET_FD) >= 0) &&
           syscall(SYS_close_range, AGENT_ENV_SOCKET_FD + launch->agent, ~0U, 0) == 0;
}

static bool has_own_network(const Sandbox *sandbox) {
    return sandbox->kind == SANDBOX_NAMESPACES && !sandbox->plan->launch->network;
}

static _Noreturn void keep(Sandbox *sandbox, int channel) {
    const bool is_init = sandbox->kind == SANDBOX_NAMESPACES && getpid() == 1;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    Error error;
    if (!quota_enter(&sandbox->quota, &error))
        give_up(channel, START_FAILED, &error);
    /* A session of its own, so that what kills the launcher's group leaves it to clean up. */
    if (!arrange_descriptors(sandbox, channel) || setsid() < 0 ||
        prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 || sigprocmask(SIG_BLOCK, &signals, NULL) < 0)
        _exit(1);
    int child_signals = signalfd(-1, &signals, SFD_CLOEXEC);
    if (child_signals < 0)
        _exit(1);
    if (sandbox->kind == SANDBOX_NAMESPACES)
        build_mounts(sandbox->plan);
    if (!egress_listeners_open(&sandbox->listeners, sandbox->plan->launch, has_own_network(sandbox),
                               report_egress_listener, &error))
        give_up(CHANNEL_FD, START_FAILED, &error);
    pid_t program = start_program(sandbox);
    int status =
        watch(program, !sandbox->plan->launch->command, child_signals, is_init ? -1 : -program);
    if (is_init)
        kill(-1, SIGKILL);
    end_descendants();
    if (send(CHANNEL_FD, &status, sizeof(status), MSG_NOSIGNAL) < 0)
        sandbox_remove_scratch(sandbox); /* the launcher is not there to do it */
    _exit(0);
}

Start sandbox_init_start(SandboxInit *init, Sandbox *sandbox, Error *error) {
    const bool namespaces = sandbox->kind == SANDBOX_NAMESPACES;
    int ends[2];
    if (!make_channel(ends, error))
        return START_FAILED;
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    error_set(error, "cannot start the sandbox's first process");
    init->pid = namespaces ? namespaces_fork(sandbox->plan->launch->network, error) : fork();
    if (init->pid == 0)
        keep(sandbox, ends[1]);
    close(ends[1]);
    init->channel = ends[0];
    Start start = init->pid < 0 && namespaces ? START_NO_NAMESPACES : START_FAILED;
    pass_on_egress_listeners(init, !has_own_network(sandbox));
    if (!receive_report(init->channel, &start, error) || start != START_RUNNING)
        sandbox_init_reap(init);
    return start;
}

void sandbox_init_signal(const SandboxInit *init, int number) {
    send(init->channel, &(char){(char)number}, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

int sandbox_init_finish(SandboxInit *init) {
    int status = STATUS_KILLED;
    ssize_t got = recv(init->channel, &status, sizeof(status), MSG_DONTWAIT);
    if (got < 0 && errno == ECONNRESET) /* the init process left a request unread */
        got = recv(init->channel, &status, sizeof(status), MSG_DONTWAIT);
    if (got !=
        sizeof(status)) /* else only the init process is left, and its namespaces are slow to go */
        sandbox_init_reap(init);
    return status;
}

void sandbox_init_reap(SandboxInit *init) {
    if (init->pid > 0) {
        kill(init->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(init->pid, NULL, 0));
    }
    init->pid = -1;
    end_descendants();
    close_fd(&init->channel);
}
