#include "supervisor/daemon/core/kernel_check.h"

#include "protocol/base/file.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

int kernel_check_start(void) {
    AUTO_FREE char *path = executable_path("postern-launcher");
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t pid;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    AUTO_CLOSE int answer = ends[0];
    AUTO_CLOSE int report = ends[1];
    posix_spawn_file_actions_init(&actions);
    const bool started = !posix_spawn_file_actions_adddup2(&actions, report, STDOUT_FILENO) &&
                         !posix_spawn(&pid, path, &actions, NULL, (char *[]){path, "--check", NULL},
                                      (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    return started ? steal_fd(&answer) : -1;
}

/* The answer is one line, so that no answer cannot pass for an empty one. */
char *kernel_check_finish(int answer) {
    SCOPED(Buf) line = {0};
    AUTO_CLOSE int fd = answer;
    if (fd < 0 || !fd_read_all(fd, 4 * KIB, &line, IGNORE_ERROR) ||
        !path_ends_with(buf_text(&line), "\n"))
        return xstrdup("postern-launcher did not say what this kernel offers");
    return str_dup((Str){line.data, line.len - 1});
}
