/*
 * `postern stdio` hands its stdin and stdout to the broker, and only waits.
 *
 * The broker cannot poll a file, and must not hold a terminal. In place of either it gets a pipe,
 * and this process copies the bytes.
 */
#include "protocol/base/file.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"
#include "supervisor/cli/signals.h"
#include "supervisor/cli/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define COPY_BYTES (64 * KIB)
#define DETACH_WAIT_MS 2000

typedef struct StdioEnd {
    int given;     /* what the broker gets */
    int near;      /* our end of the pipe, or -1 if there is none */
    int own_flags; /* the broker makes what it gets non-blocking, for all who share it */
    Buf unsent;
} StdioEnd;

static void channel_clear(StdioEnd *channel) {
    close_fd(&channel->given);
    close_fd(&channel->near);
    buf_clear(&channel->unsent);
}
DEFINE_SCOPED(StdioEnd, channel_clear)

static mode_t type_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

static bool channel_open(StdioEnd *channel, int fd, Error *error) {
    int ends[2];
    channel->own_flags = fcntl(fd, F_GETFL);
    if (type_of(fd) == S_IFIFO || type_of(fd) == S_IFSOCK) {
        channel->given = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    } else if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) {
        channel->given = ends[fd != STDIN_FILENO];
        channel->near = ends[fd == STDIN_FILENO];
    }
    return channel->given >= 0 || error_errno(error, "cannot hand over the connection");
}

static bool must_wait(ssize_t result) {
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

/* Does the one read or write that poll() found ready. */
static bool copy_input(StdioEnd *in, Error *error) {
    if (in->unsent.len > 0) {
        ssize_t wrote = write(in->near, in->unsent.data, in->unsent.len);
        if (wrote >= 0)
            buf_consume(&in->unsent, (size_t)wrote);
        else if (!must_wait(wrote))
            close_fd(&in->near);
        return true;
    }
    ssize_t got = read(STDIN_FILENO, buf_reserve(&in->unsent, COPY_BYTES), COPY_BYTES);
    if (got > 0)
        buf_resize(&in->unsent, (size_t)got);
    else if (got == 0)
        close_fd(&in->near);
    return got >= 0 || must_wait(got) || error_errno(error, "cannot read stdin");
}

static bool copy_output(StdioEnd *out, Error *error) {
    char bytes[COPY_BYTES];
    while (out->near >= 0) {
        ssize_t got = read(out->near, bytes, sizeof(bytes));
        if (must_wait(got))
            break;
        if (got <= 0)
            close_fd(&out->near);
        else if (!fd_write_all(STDOUT_FILENO, (Str){bytes, (size_t)got}, error))
            return error_prefix(error, "stdout");
    }
    return true;
}

/* Returns at the session's end, or with `signals` readable. */
static bool wait_for_end(Link *link, StdioEnd *in, StdioEnd *out, int signals, Error *error) {
    while (!answer_next(link, 0, error)) {
        if (error->code != ERROR_TIMED_OUT) {
            copy_output(out, IGNORE_ERROR);
            return false;
        }
        struct pollfd input = in->unsent.len > 0 || in->near < 0
                                  ? (struct pollfd){in->near, POLLOUT, 0}
                                  : (struct pollfd){STDIN_FILENO, POLLIN, 0};
        struct pollfd watched[] = {
            input, {signals, POLLIN, 0}, {out->near, POLLIN, 0}, {link_fd(link), POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(watched, COUNT(watched), -1)) < 0)
            return error_errno(error, "cannot wait");
        if (watched[1].revents) {
            link_send_message(link, &(Message){.type = MESSAGE_detach});
            answer_next(link, DETACH_WAIT_MS, error);
            break;
        }
        if ((watched[0].revents && !copy_input(in, error)) || !copy_output(out, error))
            return false;
    }
    return copy_output(out, error);
}

int stdio_main(const Options *options) {
    SCOPED(StdioEnd) in = {.given = -1, .near = -1};
    SCOPED(StdioEnd) out = {.given = -1, .near = -1};
    Error error;
    if (!channel_open(&in, STDIN_FILENO, &error) || !channel_open(&out, STDOUT_FILENO, &error))
        return fail(&error);
    AUTO(Link) *link =
        connect_session(options, in.given, out.given, type_of(STDIN_FILENO) == S_IFREG, &error);
    if (!link)
        return fail(&error);
    close_fd(&in.given);
    close_fd(&out.given);
    if (isatty(STDIN_FILENO))
        fputs("postern: waiting for an MCP client's messages; Ctrl-D ends this. To try a tool by "
              "hand, use `postern tools` and `postern call`.\n",
              stderr);

    int signals = signals_hold();
    bool ok = wait_for_end(link, &in, &out, signals, &error);
    fcntl(STDIN_FILENO, F_SETFL, in.own_flags);
    fcntl(STDOUT_FILENO, F_SETFL, out.own_flags);
    signals_release(signals);
    return ok ? EXIT_SUCCESS : fail(&error);
}
