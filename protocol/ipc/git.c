#include "protocol/ipc/git.h"

#include "protocol/base/digest.h"
#include "protocol/base/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The number is the format's version. */
#define MARKS "git-marks-1"

/* Versions of git differ on blanks and escapes in a value, so a mark goes by the rest. */
static char *mark_path(int folder, const char *url) {
    struct statx status;
    SCOPED(Buf) mark = {0};
    if (folder < 0 || statx(folder, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) < 0)
        return NULL;
    const struct statx_timestamp born =
        status.stx_mask & STATX_BTIME ? status.stx_btime : (struct statx_timestamp){0};
    buf_printf(&mark, "%ju %jd.%u ", (uintmax_t)status.stx_ino, (intmax_t)born.tv_sec,
               born.tv_nsec);
    for (const char *at = url; *at; at++)
        if (isgraph((unsigned char)*at) && !strchr("\\\"", *at))
            buf_putc(&mark, *at);
    return xprintf(MARKS "/%s", digest_of(buf_str(&mark)).hex);
}

bool git_mark_put(int journal, const char *real_folder, const char *url) {
    AUTO_CLOSE int folder = open_real(real_folder, O_PATH | O_DIRECTORY);
    AUTO_FREE char *path = mark_path(folder, url);
    if (!path || (mkdirat(journal, MARKS, 0700) < 0 && errno != EEXIST))
        return false;
    AUTO_CLOSE int mark = openat(journal, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return mark >= 0 ? fsync(mark) == 0 : errno == EEXIST;
}

bool git_mark_exists(int journal, int folder, const char *url) {
    AUTO_FREE char *path = mark_path(folder, url);
    return !path || fstatat(journal, path, &(struct stat){0}, 0) == 0 || errno != ENOENT;
}
