#include "auditd/query/child.h"

#include "protocol/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

int child_collect(ChildWork *work, void *context, Buf *out, Error *error) {
    int ends[2] = {-1, -1}, status = -1;
    signal(SIGCHLD, SIG_DFL); /* the caller may have left it ignored */
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0)
        _exit(dup2(ends[1], STDOUT_FILENO) < 0 ? EXIT_FAILURE : work(context));
    close_fd(&ends[1]);
    bool collected = pid < 0 ? error_errno(error, "cannot start a process")
                             : fd_read_all(ends[0], SIZE_MAX, out, error);
    close_fd(&ends[0]);
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (collected && !WIFEXITED(status))
        collected = error_set(error, "a child process was killed by signal %d", WTERMSIG(status));
    return collected ? WEXITSTATUS(status) : -1;
}
