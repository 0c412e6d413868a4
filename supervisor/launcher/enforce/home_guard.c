#include "supervisor/launcher/enforce/home_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <seccomp.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define WAIT_KILLABLE (1U << 5) /* SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV */
#define MAX_INSTRUCTIONS 256
#define NO_ARGUMENT (-1)
#define PAGE_BYTES 4096 /* or a divisor of it */

/* Which arguments of a call are the new name's folder, its path, and the flags of an open. */
typedef struct NamingCall {
    int number, folder, path, flags;
} NamingCall;

static const NamingCall naming_calls[] = {
    {SCMP_SYS(openat), 0, 1, 2},
    {SCMP_SYS(open), NO_ARGUMENT, 0, 1},
    {SCMP_SYS(openat2), 0, 1, NO_ARGUMENT},
    {SCMP_SYS(creat), NO_ARGUMENT, 0, NO_ARGUMENT},
    {SCMP_SYS(mkdir), NO_ARGUMENT, 0, NO_ARGUMENT},
    {SCMP_SYS(mkdirat), 0, 1, NO_ARGUMENT},
    {SCMP_SYS(mknod), NO_ARGUMENT, 0, NO_ARGUMENT},
    {SCMP_SYS(mknodat), 0, 1, NO_ARGUMENT},
    {SCMP_SYS(rename), NO_ARGUMENT, 1, NO_ARGUMENT},
    {SCMP_SYS(renameat), 2, 3, NO_ARGUMENT},
    {SCMP_SYS(renameat2), 2, 3, NO_ARGUMENT},
    {SCMP_SYS(link), NO_ARGUMENT, 1, NO_ARGUMENT},
    {SCMP_SYS(linkat), 2, 3, NO_ARGUMENT},
    {SCMP_SYS(symlink), NO_ARGUMENT, 1, NO_ARGUMENT},
    {SCMP_SYS(symlinkat), 1, 2, NO_ARGUMENT},
};

/* No shell of the user's would ever read these here. */
static const List start_up_files =
    LIST(".profile", ".bashrc", ".bash_profile", ".bash_aliases", ".zshenv", ".zprofile", ".zshrc");

/* The thread allocates nothing, so the init process stays free to fork. */
static struct {
    sem_t ready;
    int listener;
    struct stat home;
    bool has_two_paths;
} guard;

/* Reads up to the end of what is mapped. */
static bool read_memory(pid_t pid, uint64_t address, void *out, size_t size) {
    const size_t first = MIN(size, PAGE_BYTES - address % PAGE_BYTES);
    /* NOLINTBEGIN(performance-no-int-to-ptr): these are another process's addresses */
    const struct iovec from[] = {{(void *)(uintptr_t)address, first},
                                 {(void *)(uintptr_t)(address + first), size - first}};
    /* NOLINTEND(performance-no-int-to-ptr) */
    return process_vm_readv(pid, &(struct iovec){out, size}, 1, from, COUNT(from), 0) > 0;
}

bool home_guard_refuses(const char *name, bool private_open) {
    /* sed and Python write a dot-file by way of such a name beside it. */
    const bool is_temporary = private_open && !strchr(name, '.') &&
                              (starts_with(name, "sed") || starts_with(name, "tmp"));
    return !is_temporary && (!home_name_is_programs(name) || list_has(start_up_files, name));
}

static bool is_private_open(const struct seccomp_data *data, const NamingCall *call) {
    return call->flags != NO_ARGUMENT && data->args[call->flags] & O_EXCL &&
           (data->args[call->flags + 1] & ALLPERMS) == 0600;
}

static bool creates(const struct seccomp_notif *request) {
    struct open_how how = {0};
    return request->data.nr != SCMP_SYS(openat2) ||
           (read_memory((pid_t)request->pid, request->data.args[2], &how, sizeof(how)) &&
            how.flags & O_CREAT);
}

static bool is_refused(const struct seccomp_notif *request, const NamingCall *call) {
    const struct seccomp_data *data = &request->data;
    char path[PATH_MAX + 1] = "", whole[PATH_MAX + 64];
    struct stat status;
    if (!creates(request) ||
        !read_memory((pid_t)request->pid, data->args[call->path], path, PATH_MAX))
        return false;
    for (size_t end = strlen(path); end && path[end - 1] == '/';)
        path[--end] = '\0';
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (!home_guard_refuses(name, is_private_open(data, call)) ||
        (guard.has_two_paths && path_within(path, SANDBOX_HOME)))
        return false;
    const int folder = call->folder == NO_ARGUMENT ? AT_FDCWD : (int)data->args[call->folder];
    if (path[0] == '/')
        snprintf(whole, sizeof(whole), "%s", path);
    else if (folder == AT_FDCWD)
        snprintf(whole, sizeof(whole), "/proc/%u/cwd/%s", request->pid, path);
    else
        snprintf(whole, sizeof(whole), "/proc/%u/fd/%d/%s", request->pid, folder, path);
    char *last = strrchr(whole, '/');
    *last = '\0';
    if (stat(whole, &status) < 0 || status.st_ino != guard.home.st_ino ||
        status.st_dev != guard.home.st_dev)
        return false;
    *last = '/';
    return lstat(whole, &status) < 0 && errno == ENOENT;
}

static void *answer_calls(void *unused UNUSED) {
    TEMP_FAILURE_RETRY(sem_wait(&guard.ready));
    while (guard.listener >= 0) {
        struct seccomp_notif request = {0};
        if (ioctl(guard.listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0) {
            if (errno != EINTR && errno != ENOENT)
                _exit(1); /* every command would hang */
            continue;
        }
        struct seccomp_notif_resp reply = {request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        for (const NamingCall *call = naming_calls; call < naming_calls + COUNT(naming_calls);
             call++)
            if (call->number == request.data.nr && is_refused(&request, call))
                reply = (struct seccomp_notif_resp){request.id, .error = -EROFS};
        ioctl(guard.listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    }
    return NULL;
}

/* libseccomp 2.5 cannot ask that a signal leave a call alone once the listener has it. So it only
 * compiles the filter. A signal that comes before that still interrupts the call. */
static int load_filter(scmp_filter_ctx filter) {
    struct sock_filter program[MAX_INSTRUCTIONS];
    AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    const ssize_t size =
        seccomp_export_bpf(filter, file) == 0 ? pread(file, program, sizeof(program), 0) : -1;
    if (size <= 0)
        return -1;
    const struct sock_fprog whole = {(unsigned short)((size_t)size / sizeof(*program)), program};
    const unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | WAIT_KILLABLE, &whole);
    if (listener < 0 && errno == EINVAL) /* before Linux 5.19 */
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &whole);
    return (int)listener;
}

static int install_filter(void) {
    scmp_filter_ctx filter = must(seccomp_init(SCMP_ACT_ALLOW));
    /* Each program's own filter deals with other architectures. */
    bool ok = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) == 0;
    for (const NamingCall *call = naming_calls; call < naming_calls + COUNT(naming_calls); call++) {
        const struct scmp_arg_cmp creating = {(unsigned)call->flags, SCMP_CMP_MASKED_EQ, O_CREAT,
                                              O_CREAT};
        if (call->number >= 0) /* else this architecture lacks it */
            ok &= seccomp_rule_add_array(filter, SCMP_ACT_NOTIFY, call->number,
                                         call->flags != NO_ARGUMENT, &creating) == 0;
    }
    const int listener = ok ? load_filter(filter) : -1;
    seccomp_release(filter);
    return listener;
}

bool home_guard_is_due(const Plan *plan) {
    return plan->launch->command && !plan->launch->read_only && !plan_writable(plan, plan->home) &&
           !(plan->launch->agent && streq(plan->home, SANDBOX_HOME));
}

bool home_guard_start(const Plan *plan, Error *error) {
    sigset_t all, before;
    pthread_t thread;
    guard.has_two_paths = !streq(plan->home, SANDBOX_HOME);
    if (!home_guard_is_due(plan))
        return true;
    if (stat(plan->home, &guard.home) < 0 || sem_init(&guard.ready, 0, 0) < 0)
        return error_errno(error, "cannot guard the private home");
    /* Started before the filter is there, and with every signal left to the init process. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&thread, NULL, answer_calls, NULL);
    const bool started = !errno || error_errno(error, "cannot guard the private home");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started)
        return false;
    pthread_detach(thread);
    guard.listener = install_filter();
    sem_post(&guard.ready);
    if (guard.listener >= 0)
        return true;
    /* A process tree has one listener, and WSL 2 or a container may hold it. Then the top of the
     * home takes no new name at all, and programs get the usual folders beforehand. */
    LIST_EACH (name,
               LIST(".cache", ".config", ".local", ".npm", ".cargo", ".m2", ".gradle", "go")) {
        AUTO_FREE char *path = path_join(plan->home, name);
        mkdir(path, 0700);
    }
    return plan->launch->agent || chmod(plan->home, 0500) == 0 ||
           error_errno(error, "cannot guard the private home");
}
