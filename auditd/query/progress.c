#include "auditd/query/progress.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"

#include <unistd.h>

#define EVERY_MS 100

static struct {
    bool wanted, shown;
    uint64_t due_ms;
} line;

void progress_set_up(bool prints) {
    line.wanted = isatty(STDERR_FILENO) && !(prints && isatty(STDOUT_FILENO));
}

void progress_show(const char *doing, uint64_t records, double share) {
    if (!line.wanted || clock_ms() < line.due_ms)
        return;
    AUTO_FREE char *text = xprintf("\r%s: %llu records, %.0f%%\x1b[K", doing,
                                   (unsigned long long)records, share * 100);
    fd_write_all(STDERR_FILENO, str(text), IGNORE_ERROR);
    line.shown = true;
    line.due_ms = clock_ms() + EVERY_MS;
}

void progress_end(void) {
    if (line.shown)
        fd_write_all(STDERR_FILENO, str("\r\x1b[K"), IGNORE_ERROR);
    line.shown = false;
}
