#include "supervisor/launcher/enforce/recheck.h"

#include "protocol/base/file.h"
#include "protocol/ipc/evidence.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* NULL if there is none. */
static const char *difference(const Evidence *evidence) {
    AUTO_FREE char *real = realpath(evidence->path, NULL);
    SCOPED(Buf) content = {0};
    if (!real && errno != ENOENT && errno != ENOTDIR)
        return "can no longer be read";
    if (!evidence->real_path)
        return real ? "was created" : NULL;
    if (!real)
        return "was deleted";
    if (!streq(real, evidence->real_path))
        return "leads to another file";
    if (!read_regular(real, EVIDENCE_MAX_FILE_BYTES, &content) ||
        !streq(digest_of(buf_str(&content)).hex, evidence->sha256.hex))
        return "has changed";
    return NULL;
}

bool recheck_evidence(List evidence, Strings *changed, Error *error) {
    bool same = true;
    LIST_EACH (text, evidence) {
        SCOPED(Evidence) file = {0};
        if (!evidence_decode(&file, text, error))
            return false;
        const char *how = difference(&file);
        if (!how)
            continue;
        strings_add(changed, file.path);
        if (same)
            same = error_set(error, "%s %s since it was reviewed: submit the command again",
                             file.path, how);
    }
    return same;
}

bool recheck_before_start(List evidence, Error *error) {
    SCOPED(Strings) changed = {0};
    /* A monitor answers no call of a launch before it holds that launch's files. */
    if (list_count(evidence))
        rmdir("");
    LIST_EACH (text, evidence) {
        SCOPED(Evidence) file = {0};
        if (!evidence_decode(&file, text, error))
            return false;
        AUTO_CLOSE int fd = file.real_path ? open_real(file.real_path, O_RDONLY | O_NONBLOCK) : -1;
        if (fd >= 0 && fd_writers(fd) == WRITERS_SOME)
            return error_set(error,
                             "%s was reviewed, but another program has it open for writing: let "
                             "that end, and submit the command again",
                             file.path);
    }
    return recheck_evidence(evidence, &changed, error);
}
