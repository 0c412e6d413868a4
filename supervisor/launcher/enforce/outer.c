#include "supervisor/launcher/enforce/outer.h"

#include "protocol/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TCP_STATE_LISTEN 0x0A

const char *outer_scratch_parent(void) {
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static bool holds_any(const char *folder, List paths) {
    LIST_EACH (path, paths)
        if (path_within(path, folder))
            return true;
    return false;
}

/* Landlock has no rule that denies, so all below such a folder would be writable. */
void outer_shared_folders(const Plan *plan, Strings *folders) {
    const LaunchSpec *launch = plan->launch;
    if (!launch->outer_sandbox || launch->read_only)
        return;
    AUTO_FREE char *launcher = executable_path("postern-launcher");
    LIST_EACH (name, LIST("/tmp", "/dev/shm")) {
        AUTO_FREE char *folder = realpath(name, NULL);
        if (folder && !holds_any(folder, launch->own) &&
            !holds_any(folder, strings_list(&plan->read)) &&
            !holds_any(folder, LIST(plan->user_home, launcher, outer_scratch_parent())))
            strings_add(folders, folder);
    }
}

/* A call's arguments are plain numbers, so the caller cannot change them after the look. */
void outer_answer_socket(int listener, const struct seccomp_notif *call) {
    const int domain = (int)call->data.args[0], type = (int)call->data.args[1];
    AUTO_CLOSE int made = socket(domain, SOCK_STREAM | (type & SOCK_NONBLOCK), IPPROTO_TCP);
    struct seccomp_notif_addfd gift = {.id = call->id,
                                       .srcfd = (uint32_t)made,
                                       .newfd_flags = type & SOCK_CLOEXEC ? O_CLOEXEC : 0};
    const int number = made >= 0 && setsockopt(made, SOL_SOCKET, SO_BINDTODEVICE, "lo", 3) == 0
                           ? ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift)
                           : -1;
    struct seccomp_notif_resp reply = {
        .id = call->id, .val = MAX(number, 0), .error = number < 0 ? -errno : 0};
    close_fd(&made); /* or the caller's close() would not free its port at once */
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

/* It shares the init process's descriptors until it is told the listener's number. */
static _Noreturn void serve(int init) {
    int listener;
    if (read(init, &listener, sizeof(listener)) != sizeof(listener) || listener < 0 ||
        syscall(SYS_close_range, ~0U, ~0U, CLOSE_RANGE_UNSHARE) < 0) {
        _exit(write(init, "n", 1) < 0);
    }
    if (write(init, "y", 1) < 0 || dup2(listener, 0) < 0 || syscall(SYS_close_range, 1, ~0U, 0) < 0)
        _exit(1);
    for (struct pollfd waiting = {0, POLLIN, 0};
         poll(&waiting, 1, -1) < 0 || !(waiting.revents & POLLHUP);) {
        struct seccomp_notif call = {0};
        if (ioctl(0, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            outer_answer_socket(0, &call);
    }
    _exit(0);
}

static int hand_over_tcp_sockets(void) {
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    /* Or a program could take the helper's place, if that were killed. */
    int failed = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(seccomp), 1,
                                  SCMP_A1(SCMP_CMP_MASKED_EQ, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                                          SECCOMP_FILTER_FLAG_NEW_LISTENER));
    for (const int *domain = (int[]){AF_INET, AF_INET6, 0}; *domain; domain++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(socket), 1,
                                   SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint32_t)*domain));
    const int listener = failed || seccomp_load(filter) ? -1 : seccomp_notify_fd(filter);
    seccomp_release(filter);
    return listener;
}

bool outer_tie_to_loopback(void) {
    int ends[2];
    if (landlock_abi() < LANDLOCK_TCP_ABI ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const long helper =
        syscall(SYS_clone, CLONE_PARENT | CLONE_FILES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (helper == 0)
        serve(theirs);
    AUTO_CLOSE int listener = helper > 0 ? hand_over_tcp_sockets() : -1;
    char served = 'n';
    return helper > 0 && write(ours, &listener, sizeof(listener)) > 0 &&
           TEMP_FAILURE_RETRY(read(ours, &served, 1)) == 1 && served == 'y';
}

/* A line of the table is "N: ADDRESS:PORT PEER:PORT STATE ...", in hexadecimal. */
static bool mark_listening(const char *table, bool *listening, Error *error) {
    SCOPED(Buf) text = {0};
    if (!file_read(table, 256 * MIB, &text, error))
        return false;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        char *at = strstr(line, ": ");
        if (!at || !(at = strchr(at + 1, ':')))
            continue;
        const uint16_t port = (uint16_t)strtoul(at + 1, &at, 16);
        if ((at = strchr(at + 1, ' ')) && strtoul(at, NULL, 16) == TCP_STATE_LISTEN)
            listening[port] = true;
    }
    return true;
}

bool outer_allow_free_ports(Landlock *ruleset, Error *error) {
    AUTO_FREE bool *listening = xalloc(UINT16_MAX + 1);
    if (!mark_listening("/proc/net/tcp", listening, error) ||
        (access("/proc/net/tcp6", F_OK) == 0 &&
         !mark_listening("/proc/net/tcp6", listening, error)))
        return false;
    for (uint32_t port = 0; port <= UINT16_MAX; port++)
        if (!listening[port] && !landlock_allow_serving(ruleset, (uint16_t)port, error))
            return false;
    return true;
}
