#include "protocol/ipc/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

const char *choice_name(Choice choice) {
    static const char *const names[CHOICES] = {"deny", "once", "run", "workspace"};
    return names[choice];
}

bool run_id_valid(const char *id) {
    size_t length = strspn(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    return length >= 1 && length <= 64 && id[length] == '\0';
}

/* An address holds 107 bytes, so it names the folder by its descriptor. */
struct sockaddr_un control_address(int folder) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" STATE_SOCKET, folder);
    return address;
}

int control_listen(const char *state_dir, Error *error) {
    AUTO_CLOSE int folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = control_address(folder);
    if (folder >= 0 && fd >= 0 && (unlinkat(folder, STATE_SOCKET, 0) == 0 || errno == ENOENT) &&
        bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        fchmodat(folder, STATE_SOCKET, state_is_system(state_dir) ? 0666 : 0600, 0) == 0 &&
        listen(fd, SOMAXCONN) == 0)
        return steal_fd(&fd);
    error_errno(error, "cannot listen on %s/" STATE_SOCKET, state_dir);
    return -1;
}
