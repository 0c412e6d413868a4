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

static bool pipe_reader_read(PipeReader *reader) {
    char bytes[READ_BYTES];
    ssize_t got = read(reader->fd, bytes, sizeof(bytes));
    if (got > 0)
        reader->data(reader->context, (Str){bytes, (size_t)got});
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        event_del(reader->readable);
    return got > 0;
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *reader) {
    pipe_reader_read(reader);
}

PipeReader *pipe_reader_new(int fd, void (*data)(void *context, Str bytes), void *context) {
    PipeReader *reader = NEW(PipeReader);
    *reader = (PipeReader){.fd = fd, .data = data, .context = context};
    evutil_make_socket_nonblocking(fd);
    reader->readable = must(event_new(loop(), fd, EV_READ | EV_PERSIST, on_readable, reader));
    event_add(reader->readable, NULL);
    return reader;
}

void pipe_reader_pause(PipeReader *reader, bool paused) {
    if (reader && paused)
        event_del(reader->readable);
    else if (reader)
        event_add(reader->readable, NULL);
}

void pipe_reader_drain(PipeReader *reader) {
    for (int i = 0; reader && i < MAX_LAST_READS && pipe_reader_read(reader); i++)
        continue;
}

void pipe_reader_free(PipeReader *reader) {
    if (!reader)
        return;
    pipe_reader_drain(reader);
    event_free(reader->readable);
    close_fd(&reader->fd);
    free(reader);
}
