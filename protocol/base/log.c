#include "protocol/base/log.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"

#include <errno.h>
#include <unistd.h>

static bool with_time;

void log_with_time(void) {
    with_time = true;
}

PRINTF(1, 0) static void log_write(const char *format, va_list args) {
    SCOPED(Buf) message = {0};
    SCOPED(Buf) line = {0};
    buf_vprintf(&message, format, args);
    if (with_time)
        buf_printf(&line, "%s ", timestamp_format(clock_wall_ms()).text);
    buf_printf(&line, "%s: ", program_invocation_short_name);
    buf_put_visible(&line, str_head(buf_str(&message), 4 * KIB));
    buf_putc(&line, '\n');
    fd_write_all(STDERR_FILENO, buf_str(&line), IGNORE_ERROR);
}

void log_line(const char *format, ...) {
    va_list args;
    va_start(args, format);
    log_write(format, args);
    va_end(args);
}

void log_fatal(const char *format, ...) {
    va_list args;
    va_start(args, format);
    log_write(format, args);
    va_end(args);
    exit(1);
}
