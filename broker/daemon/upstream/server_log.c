#include "broker/daemon/upstream/server_log.h"

#include "broker/daemon/core/broker.h"
#include "protocol/base/log.h"

#define SHOWN_BYTES KIB
/* Redaction sees more than is shown, so that no secret is cut before it is recognised. */
#define KEPT_BYTES (16 * KIB)
#define WINDOW_MS 10000
#define LINES_PER_WINDOW 100

void server_log_write(ServerLog *server_log, const char *source, Str line) {
    uint64_t now = clock_ms();
    if (now - server_log->window_ms > WINDOW_MS) {
        server_log->window_ms = now;
        server_log->lines_in_window = 0;
    }
    if (server_log->lines_in_window > LINES_PER_WINDOW)
        return;
    if (server_log->lines_in_window++ == LINES_PER_WINDOW) {
        log_line("%s: too much output; leaving some out", server_log->server);
        return;
    }
    SCOPED(Buf) clean = {0};
    SCOPED(Buf) masked = {0};
    line = str_head(line, KEPT_BYTES);
    if (mask_text(broker.masker, &masked, line))
        line = buf_str(&masked);
    redact_text_head(broker.redactor, &clean, line, SHOWN_BYTES);
    log_line("%s %s: %s", server_log->server, source, buf_text(&clean));
}

static void end_line(ServerLog *server_log) {
    if (server_log->line.len > 0)
        server_log_write(server_log, "stderr", buf_str(&server_log->line));
    buf_resize(&server_log->line, 0);
}

static void on_stderr(void *context, Str bytes) {
    ServerLog *server_log = context;
    buf_put(&server_log->tail, str_tail(bytes, KEPT_BYTES));
    if (server_log->tail.len > 2 * KEPT_BYTES)
        buf_consume(&server_log->tail, server_log->tail.len - KEPT_BYTES);

    for (const char *at = bytes.data, *end = at + bytes.len; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        Str part = {at, (size_t)((newline ? newline : end) - at)};
        buf_put(&server_log->line, str_head(part, KEPT_BYTES - server_log->line.len));
        if (newline)
            end_line(server_log);
        at += part.len + 1;
    }
}

void server_log_listen(ServerLog *server_log, int fd) {
    server_log_clear(server_log);
    server_log->pipe_reader = pipe_reader_new(fd, on_stderr, server_log);
}

void server_log_stop(ServerLog *server_log) {
    pipe_reader_free(steal(&server_log->pipe_reader));
    end_line(server_log);
}

void server_log_clear(ServerLog *server_log) {
    server_log_stop(server_log);
    buf_clear(&server_log->line);
    buf_clear(&server_log->tail);
}

void server_log_put_tail(const ServerLog *server_log, Buf *out) {
    SCOPED(Buf) clean = {0};
    SCOPED(Buf) masked = {0};
    bool had_secret = mask_text(broker.masker, &masked, buf_str(&server_log->tail));
    redact_text(broker.redactor, &clean, buf_str(had_secret ? &masked : &server_log->tail));
    while (clean.len > 0 && clean.data[clean.len - 1] == '\n')
        buf_resize(&clean, clean.len - 1);
    if (clean.len > 0)
        buf_printf(out, "\nThe end of its stderr:\n%.*s",
                   STR_FORMAT(str_tail(buf_str(&clean), SHOWN_BYTES)));
}
