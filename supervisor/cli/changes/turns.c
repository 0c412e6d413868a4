#include "supervisor/cli/changes/turns.h"

#include "protocol/base/file.h"
#include "supervisor/journal/journal.h"
#include "supervisor/journal/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Each line is this, with its version, and a time. Any other is passed over. */
#define MARK "turn 1 "
#define MAX_BYTES (16 * MIB)

static char *path_of(const TurnLog *log, uid_t user) {
    AUTO_FREE char *folder = journal_folder(log->state_dir, user);
    return xprintf("%s/%s/turns-%s", folder, journal_workspace_name(log->workspace).hex, log->run);
}

bool turn_mark(const TurnLog *log, uint64_t wall_ms, Error *error) {
    AUTO_FREE char *path = path_of(log, geteuid());
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *line = xprintf(MARK "%" PRIu64 "\n", wall_ms);
    if (!folder_make(folder, error))
        return false;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 ? error_errno(error, "cannot write %s", path)
                  : fd_write_all(fd, str(line), error);
}

/* Marks lie with whoever ran the agent. Root reads the journal of the workspace's owner, and so
 * that user's marks too, unless it has its own. They are that user's to write, and so to replace.
 */
static bool read_marks(const TurnLog *log, Buf *text, Error *error) {
    AUTO_FREE char *own = path_of(log, geteuid());
    if (access(own, F_OK) == 0)
        return file_read(own, MAX_BYTES, text, error);
    AUTO_FREE char *state_dir = realpath(log->state_dir, NULL);
    AUTO_FREE char *owners =
        path_of(&(TurnLog){state_dir ?: log->state_dir, log->workspace, log->run},
                journal_user(log->workspace, NULL));
    return access(owners, F_OK) < 0 || read_regular(owners, MAX_BYTES, text) ||
           error_set(error, "cannot read %s as a plain file", owners);
}

bool turn_find(const TurnLog *log, size_t *turn, uint64_t *since_ms, uint64_t *until_ms,
               Error *error) {
    SCOPED(Buf) text = {0};
    if (!read_marks(log, &text, error))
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
