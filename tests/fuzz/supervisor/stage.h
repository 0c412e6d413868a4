/*
 * The world around a supervisor, without processes, signals, ports or waiting. CMakeLists.txt has
 * the linker send its calls here, so each child that it starts is only a link in `peers`.
 * Writing or connecting outside the scratch folder ends the run before it happens.
 */
#pragma once

#include "protocol/config/config_file.h"
#include "protocol/confine/confine.h"
#include "supervisor/daemon/core/supervisor.h"
#include "supervisor/daemon/workspace/settings.h"
#include "tests/fuzz/fake_clock.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>

#define FIRST_PID (1 << 23) /* above any that the kernel gives */

typedef struct Peer {
    Role role;
    Link *link; /* NULL once it has hung up */
    pid_t pid;  /* 0 for a link that is no child's own, and once it is reaped */
    bool exited, approver, inside;
    bool as_service_user; /* it was started with a service user's account */
    int status;
    Strings heard; /* FIELD=VALUE, of all that the supervisor sent it */
} Peer;

static VEC(Peer *) peers;
static Identity next_client;
static int next_link;

static Peer *peer_add(Role role, Link *link) {
    Peer *peer = *vec_push(&peers, NEW(Peer));
    *peer = (Peer){role, link};
    return peer;
}

static void peer_exit(Peer *peer, int status) {
    link_free(steal(&peer->link));
    peer->status = peer->exited ? peer->status : status;
    peer->exited = true;
}

/* The real one waits for a child, on the loop. */
WRAP(ConfigSettings *, settings_resolve, Supervisor *asking, const ConfigFile *file,
     const SettingsFor *place, Error *error) {
    const char *workspace = place ? place->workspace : "",
               *home = place ? place->home : asking->home;
    ConfigFile checked = *file;
    checked.blocks = (Blocks){0};
    AUTO(Config) *whole =
        config_file_check(&checked, error) ? config_new(&checked, workspace, home, error) : NULL;
    vec_clear(&checked.blocks);
    ConfigSettings *settings =
        whole ? config_settings_read(json_raw(whole->doc.nodes.data), error) : NULL;
    if (settings)
        config_share(whole, &settings->shared);
    return settings;
}

WRAP(int, posix_spawn_file_actions_adddup2, void *actions UNUSED, int from, int to) {
    if (to == CHILD_LINK_FD)
        next_link = from;
    return 0;
}

WRAP(int, posix_spawn, pid_t *pid, const char *path, void *actions UNUSED, void *attributes UNUSED,
     char **argv) {
    Role role = ROLE_BROKER;
    while (!streq(strrchr(path, '-') + 1, role_name(role)))
        role <<= 1;
    Link *link = link_new(fcntl(next_link, F_DUPFD_CLOEXEC, 0), role, ROLE_SUPERVISOR, NULL);
    *pid = FIRST_PID + (pid_t)peers.count;
    Peer *peer = peer_add(role, link);
    peer->pid = *pid;
    peer->as_service_user = strchr(argv[3], '+') != NULL;
    return 0;
}

WRAP(int, kill, pid_t pid, int number) {
    size_t index = (size_t)(pid - FIRST_PID);
    assert(index < peers.count && peers.data[index]->pid == pid); /* its own, and not yet reaped */
    peer_exit(peers.data[index], number);
    return 0;
}

WRAP(pid_t, waitpid, pid_t any UNUSED, int *status) {
    VEC_EACH (peer, &peers) {
        pid_t pid = (*peer)->pid;
        if (pid && (*peer)->exited) {
            (*peer)->pid = 0;
            *status = (*peer)->status;
            return pid;
        }
    }
    return 0;
}

static bool in_scratch(const char *path) {
    return path_within(path, fuzz_scratch()) && !strstr(path, "/..");
}

static bool is_unix(int fd) {
    int domain = 0;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof(domain)});
    return domain == AF_UNIX;
}

WRAP(int, bind, int fd, const void *address, socklen_t size) {
    return is_unix(fd) ? __real_bind(fd, address, size) : 0;
}

WRAP(int, listen, int fd, int backlog) {
    return is_unix(fd) ? __real_listen(fd, backlog) : 0;
}

WRAP(int, connect, int fd, const struct sockaddr_un *address, socklen_t size) {
    assert(is_unix(fd));
    AUTO_FREE char *real = realpath(address->sun_path, NULL);
    assert(real && in_scratch(real));
    return __real_connect(fd, address, size);
}

WRAP(int, open, const char *path, int flags, mode_t mode) {
    assert(!(flags & (O_ACCMODE | O_CREAT | O_TRUNC)) || in_scratch(path));
    return __real_open(path, flags, mode);
}

WRAP(int, mkdir, const char *path, mode_t mode) {
    assert(in_scratch(path));
    return __real_mkdir(path, mode);
}

WRAP(bool, identity_of_peer, Identity *identity) {
    *identity = next_client;
    return true;
}

WRAP(void, homes_sweep, void) {
}

WRAP(void, cgroups_sweep, void) {
}

WRAP(int, setgroups, void) {
    return 0;
}
