#include "supervisor/launcher/enforce/helper.h"

#include "protocol/base/file.h"
#include "supervisor/launcher/enforce/filter.h"

#include <errno.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_REPLY_BYTES (64 * MIB)
#define EXIT_TASK_FAILED 3

typedef struct Helper {
    const LaunchSpec *confined_as; /* or else it enters `namespace` */
    int namespace;
    HelperTask *task;
    const void *context;
} Helper;

static bool confine_helper(const LaunchSpec *launch, Error *error) {
    if (syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0) < 0)
        return error_errno(error, "cannot close descriptors");
    return account_become_caller(launch, error) &&
           filter_install(false, SOCKETS_NONE, false, error) && filter_forbid_tracing(error);
}

bool helper_enter(int namespace, Error *error) {
    AUTO_CLOSE int owner = ioctl(namespace, NS_GET_USERNS);
    return (owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 && setns(namespace, 0) == 0) ||
           error_errno(error, "cannot enter the sandbox");
}

static _Noreturn void help(const Helper *helper, int answer) {
    Buf reply = {0};
    Error error;
    if (helper->confined_as && (answer = dup2(answer, STDOUT_FILENO)) < 0)
        _exit(1);
    const bool ok = (helper->confined_as ? confine_helper(helper->confined_as, &error)
                                         : helper_enter(helper->namespace, &error)) &&
                    helper->task(helper->context, &reply, &error);
    if (!fd_write_all(answer, ok ? buf_str(&reply) : str(error.text), IGNORE_ERROR))
        _exit(1);
    _exit(ok ? 0 : EXIT_TASK_FAILED);
}

static bool run_helper(const Helper *helper, Buf *reply, Error *error) {
    AUTO_CLOSE int answer = memfd_create("answer", MFD_CLOEXEC);
    /* One that enters a sandbox shares the launcher's descriptors, and so can open one for it. */
    const pid_t pid = answer < 0            ? -1
                      : helper->confined_as ? fork()
                                            : (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, NULL,
                                                             NULL, NULL, NULL);
    if (pid == 0)
        help(helper, answer);
    int status = 0;
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, WUNTRACED)) < 0)
        return error_errno(error, "cannot start a process");
    if (WIFSTOPPED(status)) {
        kill(pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    }
    if (status != 0 && status != W_EXITCODE(EXIT_TASK_FAILED, 0))
        return error_set(error, "the process that looks at the sandbox's files ended early");
    lseek(answer, 0, SEEK_SET);
    return fd_read_all(answer, MAX_REPLY_BYTES, reply, error) &&
           (status == 0 || error_set(error, "%s", buf_text(reply)));
}

bool helper_run_confined(const LaunchSpec *launch, HelperTask *task, const void *context,
                         Buf *reply, Error *error) {
    return run_helper(&(Helper){launch, -1, task, context}, reply, error);
}

bool helper_ask_inside(int namespace, HelperTask *task, const void *context, Buf *reply,
                       Error *error) {
    return run_helper(&(Helper){NULL, namespace, task, context}, reply, error);
}

bool helper_run_inside(int namespace, HelperTask *task, const void *context, Error *error) {
    SCOPED(Buf) reply = {0};
    return helper_ask_inside(namespace, task, context, &reply, error);
}

typedef struct HelperOpen {
    int (*open_it)(int argument);
    int argument;
} HelperOpen;

static bool open_task(const void *context, Buf *reply, Error *error) {
    const HelperOpen *request = context;
    const int fd = request->open_it(request->argument);
    if (fd < 0)
        return error_errno(error, "cannot reach into the sandbox");
    buf_printf(reply, "%d", fd);
    return true;
}

int helper_open_inside(int namespace, int (*open_it)(int argument), int argument, Error *error) {
    SCOPED(Buf) reply = {0};
    const Helper helper = {NULL, namespace, open_task, &(HelperOpen){open_it, argument}};
    return run_helper(&helper, &reply, error) ? (int)strtol(buf_text(&reply), NULL, 10) : -1;
}
