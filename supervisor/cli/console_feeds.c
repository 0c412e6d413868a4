#include "supervisor/cli/console_feeds.h"

#include "protocol/base/file.h"
#include "protocol/base/scratch.h"
#include "supervisor/cli/connection.h"
#include "supervisor/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

void console_feeds_add(Strings *arguments, const char *name, const Strings *files) {
    VEC_EACH (file, files)
        strings_add_owned(arguments, xprintf("--%s=%s", name, *file));
}

static bool copy_stream(int from, int to, Error *error) {
    static char chunk[64 * KIB];
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(from, chunk, sizeof(chunk))));)
        if (got < 0 ? !error_errno(error, "cannot read")
                    : !fd_write_all(to, (Str){chunk, (size_t)got}, error))
            return false;
    return true;
}

/* A pipe can be read only once, so its bytes are kept for as long as this process lives. */
static bool keep(const char *path, Strings *files, Error *error) {
    struct stat status;
    AUTO_CLOSE int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot open %s", path);
    if (S_ISREG(status.st_mode) && !streq(path, "-") && !starts_with(path, "/dev/")) {
        strings_add(files, path);
        return true;
    }
    int kept = scratch_open(error);
    strings_add_owned(files, xprintf("/proc/%d/fd/%d", getpid(), kept));
    return kept >= 0 && (copy_stream(fd, kept, error) || error_prefix(error, "%s", path));
}

bool console_feeds_open(List given, Strings *files, Message_console_start *start, Error *error) {
    SCOPED(Strings) arguments = {0};
    LIST_EACH (path, given)
        if (!keep(path, files, error))
            return false;
    strings_add_all(&arguments, LIST("export", "--format", "copy"));
    console_feeds_add(&arguments, "from", files);
    if ((start->log = scratch_open(error)) < 0)
        return false;
    int status = -1;
    pid_t pid = fork();
    if (pid == 0) {
        dup2(start->log, STDOUT_FILENO);
        executable_exec("postern-auditd", strings_list(&arguments), error);
        _exit(fail(error));
    }
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid || status != 0)
        return error_set(error, "cannot read what --from names");
    start->wal = memfd_create("wal", MFD_CLOEXEC);
    start->shm = memfd_create("shm", MFD_CLOEXEC);
    return (start->wal >= 0 && start->shm >= 0) || error_errno(error, "cannot make a file");
}
