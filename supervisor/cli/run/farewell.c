#include "supervisor/cli/run/farewell.h"

#include "protocol/base/log.h"

#define MAX_LINES 5

static void put_flag(Buf *out, const char *flag, const char *value) {
    if (!value)
        return;
    buf_printf(out, " %s ", flag);
    buf_put_shell_word(out, value);
}

void farewell_print(const ChangeList *list, const Options *options, bool resumed) {
    const size_t count = list->lines.count, shown = count > MAX_LINES ? MAX_LINES - 1 : count;
    SCOPED(Buf) which = {0};
    if (count == 0)
        return;
    log_line("this run's changes: %s", list->counts);
    for (size_t i = 0; i < shown; i++)
        log_line("  %-7s %s", list->lines.data[i].op, list->lines.data[i].what);
    if (shown < count)
        log_line("  and %zu more", count - shown);
    if (options->ci) /* its journal ends with it */
        return;
    /* A named run's id may start with a dash. */
    buf_printf(&which, "%s%s", options->run[0] == '-' ? "--run=" : "", options->run);
    put_flag(&which, "--workspace", options->workspace);
    put_flag(&which, "--state-dir", options->state_dir);
    log_line("see them with `postern diff %s`", which.data);
    log_line("take them back with `postern undo %s`%s", which.data,
             resumed ? ", along with any that this run made before" : "");
}
