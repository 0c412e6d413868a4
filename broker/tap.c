#include "broker/tap.h"

#include "protocol/runtime/clock.h"

#include <errno.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
/* More than a pipe holds, and a bound if something still writes to it. */
#define MAX_LAST_READS 32

struct Tap {
    int fd;
    struct event *readable;
    void (*data)(void *context, Str bytes);
    void *context;
};

static bool tap_read(Tap *tap) {
    char bytes[READ_BYTES];
    ssize_t got = read(tap->fd, bytes, sizeof(bytes));
    if (got > 0)
        tap->data(tap->context, (Str){bytes, (size_t)got});
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        event_del(tap->readable);
    return got > 0;
}

static void on_tap_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *tap) {
    tap_read(tap);
}

Tap *tap_new(int fd, void (*data)(void *context, Str bytes), void *context) {
    Tap *tap = NEW(Tap);
    *tap = (Tap){.fd = fd, .data = data, .context = context};
    evutil_make_socket_nonblocking(fd);
    tap->readable = must(event_new(loop(), fd, EV_READ | EV_PERSIST, on_tap_readable, tap));
    event_add(tap->readable, NULL);
    return tap;
}

void tap_free(Tap *tap) {
    if (!tap)
        return;
    for (int i = 0; i < MAX_LAST_READS && tap_read(tap); i++)
        continue;
    event_free(tap->readable);
    close_fd(&tap->fd);
    free(tap);
}
