#include "supervisor/cli/changes/system_tool.h"

#include "protocol/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_SECONDS 60
#define EXIT_NOT_RUN 127

static int file_of(Str bytes, Error *error) {
    AUTO_CLOSE int fd = memfd_create("tool", MFD_CLOEXEC);
    if (fd < 0)
        error_errno(error, "cannot make a file in memory");
    else if (fd_write_all(fd, bytes, error) && lseek(fd, 0, SEEK_SET) == 0)
        return steal_fd(&fd);
    return -1;
}

static _Noreturn void become(const ToolRun *run, int in, int out, int second) {
    AUTO_FREE char *program = path_join("/usr/bin", run->argv[0]);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(MAX_SECONDS);
    if (dup2(in, 0) == 0 && dup2(out, 1) == 1 && dup2(open("/dev/null", O_WRONLY), 2) == 2 &&
        dup2(second, 3) == 3 && fcntl(3, F_SETFD, 0) == 0 && (!run->cwd || chdir(run->cwd) == 0) &&
        setenv("LC_ALL", "C", 1) == 0 && unsetenv("DIFF_OPTIONS") == 0)
        execv(program, (char *const *)run->argv);
    _exit(EXIT_NOT_RUN);
}

int system_tool_run(const ToolRun *run, Buf *out, Error *error) {
    AUTO_CLOSE int in = file_of(run->in, error);
    AUTO_CLOSE int second = file_of(run->second, error);
    AUTO_CLOSE int output = file_of((Str){0}, error);
    if (in < 0 || second < 0 || output < 0)
        return -1;
    int status;
    const pid_t child = fork();
    if (child == 0)
        become(run, in, output, second);
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        error_errno(error, "cannot run %s", run->argv[0]);
    else if (!WIFEXITED(status))
        error_set(error, "%s was ended before it had finished", run->argv[0]);
    else if (WEXITSTATUS(status) == EXIT_NOT_RUN)
        error_set(error, "cannot run /usr/bin/%s", run->argv[0]);
    else if (lseek(output, 0, SEEK_SET) == 0 && fd_read_all(output, SIZE_MAX / 2, out, error))
        return WEXITSTATUS(status);
    return -1;
}
