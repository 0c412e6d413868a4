#include "auditd/query/writer.h"

#include "auditd/query/child.h"
#include "protocol/base/file.h"

#include <unistd.h>

static int become_writer(void *context) {
    char **argv = context;
    Error error;
    execv(argv[0], argv);
    error_errno(&error, "Postern's executables must lie in one folder: cannot run %s", argv[0]);
    fd_write_all(STDOUT_FILENO, str(error.text), IGNORE_ERROR);
    return REPAIR_FAILED;
}

RepairResult writer_ask(const char *request, const char *state_dir, const char *config_flag,
                        const char *key_file, Error *words) {
    AUTO_FREE char *path = executable_path("postern-auditd");
    const char *argv[] = {path, request, state_dir, config_flag ?: "", key_file ?: "", NULL};
    SCOPED(Buf) said = {0};
    int status = child_collect(become_writer, (void *)argv, &said, words);
    if (status < 0) { /* the log may well be readable all the same */
        error_prefix(words, "postern-auditd");
        return REPAIR_BEHIND;
    }
    error_set(words, "%s", buf_text(&said));
    return status == REPAIR_DONE || status == REPAIR_BEHIND || status == REPAIR_NO_LOG
               ? (RepairResult)status
               : REPAIR_FAILED;
}
