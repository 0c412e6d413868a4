#include "protocol/confine/listener.h"

#include "protocol/base/file.h"
#include "protocol/confine/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAIT_KILLABLE (1U << 5) /* SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV */
#define YAMA_ADMINS_ONLY '2'

int listener_install(const struct sock_filter *program, size_t count) {
    const struct sock_fprog whole = {(unsigned short)count, (struct sock_filter *)program};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE, &whole);
}

static bool try_listening(void) {
    const struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    char byte = 0;
    const struct iovec own = {&byte, 1};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && listener_install(&allow, 1) >= 0 &&
           process_vm_readv(getpid(), &own, 1, &own, 1, 0) == 1;
}

/* The answer comes by pipe, so that it does not matter who reaps the child. */
static bool may_listen(void) {
    int ends[2];
    bool may = false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    AUTO_CLOSE int answer = ends[0];
    AUTO_CLOSE int report = ends[1];
    const pid_t child = fork();
    if (child == 0) {
        may = try_listening();
        _exit(write(report, &may, sizeof(may)) < 0);
    }
    close_fd(&report);
    const bool answered = TEMP_FAILURE_RETRY(read(answer, &may, sizeof(may))) == sizeof(may);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return answered && may;
}

static const char *find_obstacle(void) {
    SCOPED(Buf) yama = {0};
    if (sizeof(long) < 8)
        return "no monitor: it needs a 64-bit system";
    if (landlock_abi() < 2)
        return "no monitor: it needs Landlock and Linux 5.19";
    if (file_read("/proc/sys/kernel/yama/ptrace_scope", KIB, &yama, IGNORE_ERROR) &&
        buf_text(&yama)[0] >= YAMA_ADMINS_ONLY)
        return "no monitor: kernel.yama.ptrace_scope is above 1";
    /* Only a filter that this process is under can stand in the way. */
    if (prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != 0 && !may_listen())
        return "no monitor: a container, WSL 2 or an outer sandbox holds or forbids the seccomp "
               "listener";
    return NULL;
}

const char *monitor_obstacle(void) {
    static bool known;
    static const char *obstacle;
    if (!known)
        obstacle = find_obstacle();
    known = true;
    return obstacle;
}
