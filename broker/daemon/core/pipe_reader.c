#include "broker/daemon/core/pipe_reader.h"

#include "protocol/base/clock.h"

#include <errno.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
/* More than a pipe holds, and a bound if something still writes to it. */
#define MAX_LAST_READS 32

struct PipeReader {
    int fd;
    struct event *readable;
    void (*data)(void *context, Str bytes);
    void *context;
};

static bool pipe_reader_read(PipeReader *pipe_reader) {
    char bytes[READ_BYTES];
    ssize_t got = read(pipe_reader->fd, bytes, sizeof(bytes));
    if (got > 0)
        pipe_reader->data(pipe_reader->context, (Str){bytes, (size_t)got});
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        event_del(pipe_reader->readable);
    return got > 0;
}

static void on_pipe_reader_readable(evutil_socket_t fd UNUSED, short what UNUSED,
                                    void *pipe_reader) {
    pipe_reader_read(pipe_reader);
}

PipeReader *pipe_reader_new(int fd, void (*data)(void *context, Str bytes), void *context) {
    PipeReader *pipe_reader = NEW(PipeReader);
    *pipe_reader = (PipeReader){.fd = fd, .data = data, .context = context};
    evutil_make_socket_nonblocking(fd);
    pipe_reader->readable =
        must(event_new(loop(), fd, EV_READ | EV_PERSIST, on_pipe_reader_readable, pipe_reader));
    event_add(pipe_reader->readable, NULL);
    return pipe_reader;
}

void pipe_reader_free(PipeReader *pipe_reader) {
    if (!pipe_reader)
        return;
    for (int i = 0; i < MAX_LAST_READS && pipe_reader_read(pipe_reader); i++)
        continue;
    event_free(pipe_reader->readable);
    close_fd(&pipe_reader->fd);
    free(pipe_reader);
}
