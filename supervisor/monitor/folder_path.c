#include "supervisor/monitor/folder_path.h"

#include "protocol/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define MAX_BYTES_BEYOND (12 * KIB)

/* NULL if `parent` has no name for it. */
static char *name_in(int parent, int folder) {
    struct stat status;
    char *name = NULL;
    DIR *names = fstat(folder, &status) < 0
                     ? NULL
                     : fdopendir(openat(parent, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const struct dirent *entry; names && !name && (entry = readdir(names));)
        if (entry->d_ino == status.st_ino)
            name = xstrdup(entry->d_name);
    if (names)
        closedir(names);
    return name;
}

int folder_path(int fd, Buf *out) {
    AUTO_FREE char *start = NULL;
    AUTO_FREE char *rest = NULL;
    AUTO_CLOSE int above = -1;
    while (!(start = fd_path(fd))) {
        if (errno != ENAMETOOLONG)
            return -errno;
        AUTO_CLOSE int parent = openat(fd, "..", O_PATH | O_CLOEXEC);
        AUTO_FREE char *name = parent < 0 ? NULL : name_in(parent, fd);
        AUTO_FREE char *below = steal(&rest);
        if (!name || str(below).len > MAX_BYTES_BEYOND)
            return -ENAMETOOLONG;
        rest = xprintf("/%s%s", name, below ?: "");
        close_fd(&above);
        fd = above = steal_fd(&parent);
    }
    buf_puts(out, start);
    buf_puts(out, rest ?: "");
    return 0;
}
