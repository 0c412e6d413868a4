#include "supervisor/cli/changes/turns.h"

#include "protocol/base/file.h"
#include "supervisor/journal/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Each line is this, with its version, and a time. Any other is passed over. */
#define MARK "turn 1 "
#define MAX_BYTES (16 * MIB)

static char *path_of(const TurnLog *log) {
    AUTO_FREE char *folder = journal_folder(log->state_dir, geteuid());
    return xprintf("%s/%s/turns-%s", folder, journal_workspace_name(log->workspace).hex, log->run);
}

bool turn_mark(const TurnLog *log, uint64_t wall_ms, Error *error) {
    AUTO_FREE char *path = path_of(log);
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *line = xprintf(MARK "%" PRIu64 "\n", wall_ms);
    if (!folder_make(folder, error))
        return false;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 ? error_errno(error, "cannot write %s", path)
                  : fd_write_all(fd, str(line), error);
}

bool turn_find(const TurnLog *log, size_t *turn, uint64_t *since_ms, uint64_t *until_ms,
               Error *error) {
    SCOPED(Buf) text = {0};
    AUTO_FREE char *path = path_of(log);
    if (access(path, F_OK) == 0 && !file_read(path, MAX_BYTES, &text, error))
        return false;
    size_t count = 0;
    *since_ms = *until_ms = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        if (!starts_with(line, MARK) || ++count == 1)
            continue;
        const uint64_t time = strtoull(line + strlen(MARK), NULL, 10);
        if (*turn == 0 || count == *turn)
            *since_ms = time;
        else if (count == *turn + 1)
            *until_ms = time;
    }
    count = MAX(count, 1);
    *turn = *turn ?: count;
    return *turn <= count || error_set(error, "the run %s has only %zu turn%s", log->run, count,
                                       count == 1 ? "" : "s");
}
