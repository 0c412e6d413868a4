#include "supervisor/cli/part.h"

#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"

#include <fcntl.h>
#include <unistd.h>

pid_t part_spawn(const char *name, List arguments, int fd, int place) {
    return part_spawn_telling(name, arguments, fd, place, STDERR_FILENO);
}

pid_t part_spawn_telling(const char *name, List arguments, int fd, int place, int complaints) {
    Error error;
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    int null = open("/dev/null", O_RDWR), kept = fcntl(fd, F_DUPFD, CHILD_LINK_FD + 1);
    if (setsid() < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        dup2(complaints, STDERR_FILENO) < 0 || dup2(kept, place) < 0 ||
        (place == CHILD_LINK_FD && clearenv() != 0))
        _exit(EXIT_FAILURE);
    closefrom(MAX(place, STDERR_FILENO) + 1);
    executable_exec(name, arguments, &error);
    _exit(fail(&error));
}
