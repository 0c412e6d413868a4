#include "broker/connector/core/opener.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/confine/landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/x509.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_REQUEST_BYTES (64 * KIB)

/* clang-format off */
static const List system_files = LIST(
    "/etc/hosts", "/etc/host.conf", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/gai.conf",
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ca-certificates", "/etc/pki/tls/certs",
    "/etc/pki/ca-trust", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates");

static const List syscalls = LIST(
    "openat2", "readlink", "readlinkat", "getcwd", "fstat", "newfstatat", "faccessat",
    "faccessat2");
/* clang-format on */

/* The connector's end. A packet with a descriptor asks for a path, and that descriptor takes the
 * answer, so threads need no lock. A packet without one is opener_allow()'s list. */
static int requests = -1;

typedef union OpenerControl {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} OpenerControl;

/* `fd` goes along unless it is negative. */
static bool packet_send(int to, const void *bytes, size_t size, int fd) {
    OpenerControl control = {.bytes = {0}};
    struct msghdr packet = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof(fd));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
        packet.msg_control = &control;
        packet.msg_controllen = sizeof(control);
    }
    return TEMP_FAILURE_RETRY(sendmsg(to, &packet, MSG_NOSIGNAL)) == (ssize_t)size;
}

/* Sets *fd to the descriptor that came along, or to -1. */
static ssize_t packet_receive(int from, void *bytes, size_t size, int *fd) {
    OpenerControl control = {.bytes = {0}};
    struct msghdr packet = {.msg_iov = &(struct iovec){bytes, size},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(*fd))};
    const ssize_t got = TEMP_FAILURE_RETRY(recvmsg(from, &packet, MSG_CMSG_CLOEXEC));
    *fd = -1;
    if (got >= 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, control.bytes + CMSG_LEN(0), sizeof(*fd));
    return got;
}

static bool is_listed(const char *real_path, List allowed) {
    LIST_EACH (entry, allowed) {
        AUTO_FREE char *real_entry = realpath(entry, NULL);
        if (real_entry && path_within(real_path, real_entry))
            return true;
    }
    return false;
}

/* A descriptor, or a negated errno. A link in a listed folder may lead out of it, as those to CAs
 * do, but only to a file that every account may read. */
static int open_listed(const char *path, List allowed) {
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real)
        return -errno;
    const bool listed = is_listed(real, allowed);
    if (!listed) {
        AUTO_FREE char *folder = path[0] == '/' ? path_parent(path) : NULL;
        AUTO_FREE char *real_folder = folder ? realpath(folder, NULL) : NULL;
        if (!real_folder || !is_listed(real_folder, allowed))
            return -EACCES;
    }
    struct stat status;
    AUTO_CLOSE int fd = open_real(real, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return S_ISREG(status.st_mode) && (listed || status.st_mode & S_IROTH) ? steal_fd(&fd)
                                                                           : -EACCES;
}

static void add_system_files(Strings *paths) {
    strings_add_all(paths, system_files);
    strings_add_all(paths, LIST(X509_get_default_cert_file(), X509_get_default_cert_dir()));
}

static _Noreturn void serve(const ChildStart *start, int from) {
    static char request[MAX_REQUEST_BYTES + 1];
    Strings allowed = {0};
    Error error;
    add_system_files(&allowed);
    if (!confine(start, &(Confinement){.read = LIST("/"), .syscalls = syscalls}, &error))
        log_fatal("%s", error.text);
    for (bool sealed = false;;) {
        AUTO_CLOSE int answer = -1;
        const ssize_t size = packet_receive(from, request, MAX_REQUEST_BYTES, &answer);
        if (size <= 0)
            _exit(0);
        request[size] = '\0';
        if (answer >= 0) {
            AUTO_CLOSE int result = open_listed(request, strings_list(&allowed));
            packet_send(answer, &result, sizeof(result), result);
        } else if (!sealed) {
            for (const char *path = request; *path; path += strlen(path) + 1)
                strings_add(&allowed, path);
            sealed = true;
        }
    }
}

bool opener_start(const ChildStart *start, Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot make a socket pair");
    AUTO_CLOSE int theirs = ends[1];
    requests = ends[0];
    /* A fork whose parent is the supervisor, since a container's first process may reap nothing. */
    const long pid = syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    if (pid != 0)
        return pid > 0 || error_errno(error, "cannot start the opener");
    if (dup2(theirs, CHILD_LINK_FD) < 0)
        _exit(1);
    closefrom(CHILD_LINK_FD + 1);
    serve(start, CHILD_LINK_FD);
}

static bool allow_by_landlock(List paths, Error *error) {
    SCOPED(Strings) allowed = {0};
    Landlock ruleset;
    if (landlock_abi() == 0)
        return true;
    if (!landlock_begin(&ruleset, true, error))
        return false;
    add_system_files(&allowed);
    strings_add_all(&allowed, paths);
    /* A file that is left out fails only the requests that need it. */
    LIST_EACH (path, strings_list(&allowed))
        if (!landlock_allow(&ruleset, path, ACCESS_READ, error))
            log_line("%s", error->text);
    return landlock_enforce(&ruleset, error);
}

bool opener_allow(List paths, Error *error) {
    if (!trap_can_hook_open())
        return allow_by_landlock(paths, error);
    SCOPED(Buf) list = {0};
    LIST_EACH (path, paths)
        buf_put(&list, (Str){path, strlen(path) + 1});
    buf_putc(&list, '\0');
    if (list.len > MAX_REQUEST_BYTES)
        return error_set(error, "the paths of CAs are over %zu KiB", MAX_REQUEST_BYTES / KIB);
    return packet_send(requests, list.data, list.len, -1) ||
           error_errno(error, "cannot reach the opener");
}

int opener_open(const char *path, int flags) {
    int ends[2], result, fd;
    const size_t length = strnlen(path, PATH_MAX);
    if (flags & (O_ACCMODE | O_CREAT | O_TRUNC) || length == PATH_MAX)
        return -EACCES;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int answer = ends[0];
    const bool sent = packet_send(requests, path, length + 1, ends[1]);
    close(ends[1]);
    if (!sent || packet_receive(answer, &result, sizeof(result), &fd) != sizeof(result)) {
        /* No name would resolve again. The next connector has an opener of its own. */
        static const char line[] = "postern-connector: its opener has ended\n";
        (void)!write(STDERR_FILENO, line, sizeof(line) - 1);
        _exit(1);
    }
    return result < 0 ? result : fd < 0 ? -EMFILE : fd;
}
