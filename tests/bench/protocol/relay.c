/* protocol-relay COMMAND... only copies bytes to and from a command: the floor for any gateway. */
#include "protocol/base/file.h"
#include "protocol/base/log.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

static bool copy(int from, int to) {
    static char bytes[64 * KIB];
    Error error;
    ssize_t got = read(from, bytes, sizeof(bytes));
    return got > 0 && fd_write_all(to, (Str){bytes, (size_t)got}, &error);
}

int main(int argc, char **argv) {
    int down[2], up[2];
    if (argc < 2 || pipe2(down, O_CLOEXEC) < 0 || pipe2(up, O_CLOEXEC) < 0)
        log_fatal("usage: protocol-relay COMMAND...");
    if (fork() == 0) {
        dup2(down[0], STDIN_FILENO);
        dup2(up[1], STDOUT_FILENO);
        execvp(argv[1], argv + 1);
        log_fatal("cannot run %s", argv[1]);
    }
    close(up[1]);
    struct pollfd ends[] = {{STDIN_FILENO, POLLIN}, {up[0], POLLIN}};
    while (poll(ends, COUNT(ends), -1) > 0)
        if ((ends[0].revents && !copy(STDIN_FILENO, down[1])) ||
            (ends[1].revents && !copy(up[0], STDOUT_FILENO)))
            break;
    return 0;
}
