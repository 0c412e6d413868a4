/* A command's end of the control socket. */
#include "protocol/ipc/control.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define FLUSH_WAIT_MS 60000

static Link *greet(int fd, const char *config) {
    Link *link = link_new(fd, ROLE_CLI, ROLE_SUPERVISOR, NULL);
    link_send(link, hello, .version = POSTERN_VERSION, .config = config);
    return link;
}

static Link *run_connect(const char *path, Error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        /* Never ERROR_ABSENT, so that no supervisor is started in its place. */
        error_errno(error, "cannot reach the run at " RUN_SOCKET_VARIABLE "=%s", path);
        return NULL;
    }
    return greet(steal_fd(&fd), "");
}

Link *control_connect(const char *state_dir, const char *config, Error *error) {
    if (run_socket())
        return run_connect(run_socket(), error);
    AUTO_CLOSE int folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = folder < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = control_address(folder);
    struct ucred peer;
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0) {
        int cause = errno;
        if (cause == ENOENT || cause == ECONNREFUSED)
            error_set_code(error, cause == ENOENT ? ERROR_ABSENT : ERROR_STALE_SOCKET,
                           "no supervisor is running for %s", state_dir);
        else if (cause == EACCES)
            error_set(
                error,
                "cannot connect to %s/" STATE_SOCKET
                ": Permission denied. Only root's `postern serve --system` serves other users",
                state_dir);
        else
            error_errno(error, "cannot connect to %s/" STATE_SOCKET, state_dir);
        return NULL;
    }
    /* A session hands over its environment, so a stranger's socket gets none. Root may still
     * inspect and stop it, which needs no config. */
    if (peer.uid != geteuid() && peer.uid != 0 && (geteuid() != 0 || str(config).len > 0)) {
        error_set(error, "the supervisor for %s belongs to user %u", state_dir, peer.uid);
        return NULL;
    }
    return greet(steal_fd(&fd), config);
}

bool control_is_absent(const Error *error) {
    return error->code == ERROR_ABSENT || error->code == ERROR_STALE_SOCKET;
}

bool control_flush(const char *state_dir, Error *error) {
    AUTO(Link) *link = control_connect(state_dir, "", error);
    if (!link)
        return control_is_absent(error);
    link_send_message(link, &(Message){.type = MESSAGE_flush_all});
    const Message *answer;
    while ((answer = link_wait(link, FLUSH_WAIT_MS, error)) && answer->type == MESSAGE_notice)
        continue;
    if (!answer)
        return error->code == ERROR_CLOSED; /* one that exits has flushed */
    if (answer->type != MESSAGE_done)
        return error_set(error, "the supervisor answered out of turn");
    return answer->done.ok || error_set(error, "%s", answer->done.text);
}
