#include "supervisor/cli/callback.h"

#include "protocol/runtime/clock.h"
#include "supervisor/cli/loopback.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_REQUEST_BYTES (32 * KIB)

/* 0 unless the URL is plain HTTP to a port of this machine. */
static uint16_t local_port(const char *url) {
    LIST_EACH (start, LIST("http://127.0.0.1:", "http://localhost:"))
        if (starts_with(url, start))
            return (uint16_t)strtoul(url + strlen(start), NULL, 10);
    return 0;
}

bool callback_open(Callback *callback, const char *url, Error *error) {
    uint16_t port = local_port(url);
    *callback = (Callback){.url = url[0] ? xstrdup(url) : NULL, .listener = -1};
    for (size_t i = 0; i < CALLBACK_MOST_VISITORS; i++)
        callback->visitors[i].fd = -1;
    if (url[0] && !port)
        return true;
    if ((callback->listener = loopback_listen(&port)) < 0)
        return error_errno(error, "cannot listen for the browser on port %u", port);
    if (!callback->url)
        callback->url = xprintf("http://127.0.0.1:%u/callback", port);
    return true;
}

static void dismiss(Visitor *visitor) {
    close_fd(&visitor->fd);
    buf_clear(&visitor->request);
}

void callback_clear(Callback *callback) {
    close_fd(&callback->listener);
    for (size_t i = 0; i < CALLBACK_MOST_VISITORS; i++)
        dismiss(&callback->visitors[i]);
    free(callback->url);
}

void callback_answer(Visitor *visitor, bool ok, const char *text) {
    if (!visitor)
        return;
    AUTO_FREE char *response =
        xprintf("HTTP/1.1 %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n"
                "X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\n"
                "Connection: close\r\n\r\n%s",
                ok ? "200 OK" : "400 Bad Request", strlen(text), text);
    send(visitor->fd, response, strlen(response), MSG_NOSIGNAL | MSG_DONTWAIT);
    dismiss(visitor);
}

/* The target of a GET, once the whole request is there. */
static char *hear(Visitor *visitor) {
    Buf *request = &visitor->request;
    ssize_t got = read(visitor->fd, buf_reserve(request, 4 * KIB), 4 * KIB);
    if (got <= 0 || request->len > MOST_REQUEST_BYTES) {
        dismiss(visitor);
        return NULL;
    }
    buf_resize(request, request->len + (size_t)got);
    if (!strstr(request->at, "\r\n\r\n"))
        return NULL;
    if (starts_with(request->at, "GET "))
        return str_dup((Str){request->at + 4, strcspn(request->at + 4, " \r")});
    dismiss(visitor);
    return NULL;
}

/* Byte by byte, so that the next line is still there for poll() to see. */
static char *read_typed(int *typed, Buf *line) {
    char byte;
    bool ended = read(*typed, &byte, 1) != 1;
    if (ended)
        *typed = -1;
    else if (byte > ' ' && line->len < MOST_REQUEST_BYTES)
        buf_putc(line, byte);
    return (ended || byte == '\n') && line->len ? buf_take(line) : NULL;
}

/* A browser opens connections that it never uses, so the oldest makes way. */
static void admit(Callback *callback) {
    Visitor *visitor = &callback->visitors[callback->next++ % CALLBACK_MOST_VISITORS];
    dismiss(visitor);
    visitor->fd = accept4(callback->listener, NULL, NULL, SOCK_CLOEXEC);
}

char *callback_wait(Callback *callback, int *typed, int watched, uint64_t until_ms,
                    Visitor **visitor, Error *error) {
    enum {
        WATCHED = CALLBACK_MOST_VISITORS,
        TYPED,
        LISTENER,
        ALL
    };
    SCOPED(Buf) line = {0};
    for (uint64_t now; (now = clock_ms()) < until_ms;) {
        struct pollfd fds[ALL] = {[WATCHED] = {watched, POLLIN},
                                  [TYPED] = {*typed, POLLIN},
                                  [LISTENER] = {callback->listener, POLLIN}};
        for (size_t i = 0; i < CALLBACK_MOST_VISITORS; i++)
            fds[i] = (struct pollfd){callback->visitors[i].fd, POLLIN};
        if ((poll(fds, ALL, (int)(until_ms - now)) < 0 && errno != EINTR) || fds[WATCHED].revents) {
            error_set(error, "Postern was stopped");
            return NULL;
        }
        char *address = fds[TYPED].revents ? read_typed(typed, &line) : NULL;
        *visitor = NULL;
        for (size_t i = 0; i < CALLBACK_MOST_VISITORS && !address; i++)
            if (fds[i].revents && (address = hear(&callback->visitors[i])))
                *visitor = &callback->visitors[i];
        if (address)
            return address;
        if (fds[LISTENER].revents)
            admit(callback);
    }
    error_set(error, "nobody logged in in time");
    return NULL;
}
