#include "supervisor/launcher/enforce/mount_keeper.h"

#include "protocol/ipc/link.h"
#include "supervisor/launcher/enforce/helper.h"
#include "supervisor/launcher/plan/plan_codec.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* clang-format off */
static const List keepers_calls = LIST(
    "brk", "mmap", "munmap", "mremap", "madvise", "futex", "getrandom", "getpid", "gettid",
    "sigaltstack", "rt_sigprocmask", "exit_group",
    "read", "write", "recvfrom", "close", "openat", "openat2", "access", "faccessat", "fstat",
    "newfstatat", "statx", "fstatfs", "ftruncate", "renameat", "renameat2",
    "open_tree", "move_mount", "mount_setattr", "umount2");
/* clang-format on */

/* The encoded plan follows it. The answer is an Error, with no text after a success. */
typedef struct UpdateRequest {
    uint64_t update, length;
} UpdateRequest;

static bool receive(int socket, void *out, size_t size) {
    return TEMP_FAILURE_RETRY(recv(socket, out, size, MSG_WAITALL)) == (ssize_t)size;
}

static bool answer(int socket, bool ok, const Error *error) {
    const Error outcome = ok ? (Error){0} : *error;
    return fd_write_all(socket, (Str){(const char *)&outcome, sizeof(outcome)}, IGNORE_ERROR);
}

static bool await_answer(const MountKeeper *keeper, Error *error) {
    if (!receive(keeper->socket, error, sizeof(*error)))
        return error_set(error, "the process that masks its sandbox's secrets has ended");
    error->text[sizeof(error->text) - 1] = '\0';
    return !error->text[0];
}

static bool restrict_calls(Error *error) {
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ERRNO(EPERM)));
    int failed = prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    LIST_EACH (name, keepers_calls)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0);
    failed = failed ?: seccomp_load(filter);
    seccomp_release(filter);
    return !failed || error_set(error, "cannot install the seccomp filter");
}

static bool serve_one(int socket, const LaunchSpec *launch) {
    UpdateRequest request;
    SCOPED(Buf) encoded = {0};
    SCOPED(Plan) plan = {0};
    Error error;
    if (!receive(socket, &request, sizeof(request)) ||
        !receive(socket, buf_reserve(&encoded, request.length), request.length) ||
        !plan_decode(&plan, launch, &(Str){encoded.data, request.length}))
        return false;
    return answer(socket, mounts_update(&plan, (MountUpdate)request.update, &error), &error);
}

static _Noreturn void keep(int socket, int mounts, const LaunchSpec *launch) {
    Error error = {"cannot close descriptors"};
    if (dup2(socket, STDIN_FILENO) < 0)
        _exit(1);
    const bool ready = helper_enter(mounts, &error) &&
                       syscall(SYS_close_range, STDOUT_FILENO, ~0U, 0) == 0 &&
                       restrict_calls(&error);
    if (answer(STDIN_FILENO, ready, &error) && ready)
        while (serve_one(STDIN_FILENO, launch))
            ;
    _exit(0);
}

bool mount_keeper_start(MountKeeper *keeper, int mounts, const LaunchSpec *launch, Error *error) {
    int ends[2];
    if (!link_pair(ends, error))
        return false;
    AUTO_CLOSE int own = ends[0];
    AUTO_CLOSE int other = ends[1];
    const pid_t pid = fork();
    if (pid == 0)
        keep(other, mounts, launch);
    if (pid < 0)
        return error_errno(error, "cannot start a process");
    close_fd(&other);
    *keeper = (MountKeeper){pid, steal_fd(&own)};
    return await_answer(keeper, error);
}

bool mount_keeper_update(const MountKeeper *keeper, const Plan *plan, MountUpdate update,
                         Error *error) {
    SCOPED(Buf) encoded = {0};
    plan_encode(&encoded, plan);
    const UpdateRequest request = {update, encoded.len};
    return fd_write_all(keeper->socket, (Str){(const char *)&request, sizeof(request)}, error) &&
           fd_write_all(keeper->socket, buf_str(&encoded), error) && await_answer(keeper, error);
}

void mount_keeper_end(MountKeeper *keeper) {
    if (!keeper->pid)
        return;
    close_fd(&keeper->socket);
    TEMP_FAILURE_RETRY(waitpid(keeper->pid, NULL, 0));
    keeper->pid = 0;
}
