/* Opening a workspace, and following the paths that come with it. */
#include "protocol/base/file.h"
#include "protocol/config/pattern.h"
#include "protocol/config/protect.h"
#include "supervisor/resolver/resolver.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A service user must be able to list and enter it. */
static int open_folder(const char *path, bool service, Error *error) {
    AUTO_CLOSE int listed = open(path, (service ? O_RDONLY : O_PATH) | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int folder =
        service && listed >= 0 ? openat(listed, ".", O_PATH | O_CLOEXEC) : steal_fd(&listed);
    AUTO_FREE char *real = folder < 0 ? NULL : realpath(path, NULL);
    if (!real)
        error_errno(error, "%scannot use %s as a workspace", service ? "you " : "", path);
    else if (!streq(real, path))
        error_set(error, "the workspace %s is no real path", path);
    else
        return steal_fd(&folder);
    return -1;
}

/* Anything but a plain file that fits counts as none. */
static void read_project(int folder, Buf *text) {
    struct stat status;
    AUTO_CLOSE int fd =
        openat(folder, PROJECT_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        !fd_read_all(fd, PROJECT_MAX_BYTES, text, IGNORE_ERROR))
        buf_clear(text);
}

void resolve_place(const Message_resolve_place *request) {
    Error error;
    int folder = open_folder(request->path, request->service, &error);
    if (folder < 0) {
        link_send(resolver_state.supervisor, place_refused, error.text);
        return;
    }
    SCOPED(Strings) moved = {0};
    AUTO_FREE char *home = request->service ? realpath(request->home, NULL) : NULL;
    LIST_EACH (assignment, request->moved) {
        const char *value = strchr(assignment, '=') + 1;
        AUTO_FREE char *spelt = path_as_spelt(value, request->path, home ?: request->home);
        AUTO_FREE char *real = realpath(spelt, NULL);
        strings_add_owned(&moved,
                          xprintf("%.*s%s", (int)(value - assignment), assignment, real ?: spelt));
    }
    AUTO_FREE char *guardrails = realpath(request->guardrails, NULL);
    SCOPED(Buf) project = {0};
    read_project(folder, &project);
    link_send(resolver_state.supervisor, place_resolved, guardrails ?: request->guardrails,
              strings_list(&moved), buf_str(&project), folder);
}

void resolve_home(const Message_resolve_home *request) {
    AUTO_FREE char *real = realpath(request->path, NULL);
    link_send(resolver_state.supervisor, home_resolved, real ?: request->path);
}
