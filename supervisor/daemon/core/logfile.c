#include "supervisor/daemon/core/logfile.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOG_MAX_BYTES MIB
#define PIPE_BYTES (64 * KIB)

/* There is one stderr, so there is one of these. */
static char *file_path;
static int pipe_out = -1;

static bool reopen(Error *error) {
    AUTO_CLOSE int fd =
        open(file_path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    return (fd >= 0 && dup2(fd, STDERR_FILENO) >= 0) ||
           error_errno(error, "cannot open %s", file_path);
}

void logfile_drain(void) {
    char bytes[PIPE_BYTES];
    struct stat status;
    ssize_t got = read(pipe_out, bytes, sizeof(bytes));
    if (got > 0)
        fd_write_all(STDERR_FILENO, (Str){bytes, (size_t)got}, IGNORE_ERROR);
    if (file_path && fstat(STDERR_FILENO, &status) == 0 && (size_t)status.st_size > LOG_MAX_BYTES) {
        AUTO_FREE char *older = xprintf("%s.1", file_path);
        rename(file_path, older);
        reopen(IGNORE_ERROR);
    }
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED) {
    logfile_drain();
}

int logfile_open(const char *path, Error *error) {
    int ends[2];
    file_path = path ? xstrdup(path) : NULL;
    if (path && !reopen(error))
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0) {
        error_errno(error, "cannot make a pipe");
        return -1;
    }
    pipe_out = ends[0];
    event_add(must(event_new(loop(), pipe_out, EV_READ | EV_PERSIST, on_readable, NULL)), NULL);
    logfile_drain();
    return ends[1];
}
