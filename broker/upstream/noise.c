#include "broker/upstream/noise.h"

#include "broker/broker.h"
#include "protocol/runtime/log.h"

#define SHOWN_BYTES KIB
/* Redaction sees more than is shown, so that no secret is cut before it is recognised. */
#define KEPT_BYTES (16 * KIB)
#define WINDOW_MS 10000
#define LINES_PER_WINDOW 100

void noise_log(Noise *noise, const char *source, Str line) {
    uint64_t now = clock_ms();
    if (now - noise->window_ms > WINDOW_MS) {
        noise->window_ms = now;
        noise->lines_in_window = 0;
    }
    if (noise->lines_in_window > LINES_PER_WINDOW)
        return;
    if (noise->lines_in_window++ == LINES_PER_WINDOW) {
        log_line("%s: too much output; leaving some out", noise->server);
        return;
    }
    SCOPED(Buf) clean = {0};
    SCOPED(Buf) masked = {0};
    line = str_head(line, KEPT_BYTES);
    if (mask_text(broker.masker, &masked, line))
        line = buf_str(&masked);
    redact_text_head(broker.redactor, &clean, line, SHOWN_BYTES);
    log_line("%s %s: %s", noise->server, source, buf_text(&clean));
}

static void end_line(Noise *noise) {
    if (noise->line.len > 0)
        noise_log(noise, "stderr", buf_str(&noise->line));
    buf_resize(&noise->line, 0);
}

static void on_stderr(void *context, Str bytes) {
    Noise *noise = context;
    buf_put(&noise->tail, str_tail(bytes, KEPT_BYTES));
    if (noise->tail.len > 2 * KEPT_BYTES)
        buf_consume(&noise->tail, noise->tail.len - KEPT_BYTES);

    for (const char *at = bytes.data, *end = at + bytes.len; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        Str part = {at, (size_t)((newline ? newline : end) - at)};
        buf_put(&noise->line, str_head(part, KEPT_BYTES - noise->line.len));
        if (newline)
            end_line(noise);
        at += part.len + 1;
    }
}

void noise_listen(Noise *noise, int fd) {
    noise_clear(noise);
    noise->tap = tap_new(fd, on_stderr, noise);
}

void noise_stop(Noise *noise) {
    tap_free(steal(&noise->tap));
    end_line(noise);
}

void noise_clear(Noise *noise) {
    noise_stop(noise);
    buf_clear(&noise->line);
    buf_clear(&noise->tail);
}

void noise_put_tail(const Noise *noise, Buf *out) {
    SCOPED(Buf) clean = {0};
    SCOPED(Buf) masked = {0};
    bool had_secret = mask_text(broker.masker, &masked, buf_str(&noise->tail));
    redact_text(broker.redactor, &clean, buf_str(had_secret ? &masked : &noise->tail));
    while (clean.len > 0 && clean.data[clean.len - 1] == '\n')
        buf_resize(&clean, clean.len - 1);
    if (clean.len > 0)
        buf_printf(out, "\nThe end of its stderr:\n%.*s",
                   STR_FORMAT(str_tail(buf_str(&clean), SHOWN_BYTES)));
}
