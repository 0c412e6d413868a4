#include "supervisor/launcher/enforce/process_tree.h"

#include "protocol/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef SYS_setrlimit
#define OLD_SETRLIMIT SYS_setrlimit
#else
#define OLD_SETRLIMIT UINT32_MAX
#endif
#define LOW_HALF (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0)
#define LOAD(field, offset)                                                                        \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + (offset))
#define SKIP(value, if_equal, if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not)

/* The second serves a Postern that runs in another's sandbox. */
static const struct {
    int resource;
    const char *label;
} unused_limits[] = {{RLIMIT_LOCKS, "Max file locks"}, {RLIMIT_RSS, "Max resident set"}};

static size_t first_unused_limit(void) {
    size_t index = 0;
    for (struct rlimit limit; index < COUNT(unused_limits); index++)
        if (getrlimit(unused_limits[index].resource, &limit) == 0 &&
            limit.rlim_max == RLIM_INFINITY)
            break;
    return index;
}

bool tree_mark_read(pid_t thread, uint32_t *id) {
    static size_t index = SIZE_MAX;
    struct rlimit limit;
    if (index == SIZE_MAX)
        index = first_unused_limit();
    if (index == COUNT(unused_limits) ||
        prlimit(thread, unused_limits[index].resource, NULL, &limit) < 0)
        return false;
    *id = (uint32_t)limit.rlim_max;
    return limit.rlim_max != RLIM_INFINITY;
}

bool tree_mark_new(TreeMark *mark, uint64_t id, Error *error) {
    *mark = (TreeMark){.limit = first_unused_limit()};
    if (getrandom(&mark->value, sizeof(mark->value), 0) != sizeof(mark->value))
        return error_errno(error, "cannot mark the command's processes");
    mark->value = mark->value >> 2 | (LONG_MAX / 2 + 1); /* large, for whoever heeds it */
    if (sizeof(mark->value) > sizeof(uint32_t))          /* or there is no monitor to read it */
        mark->value = (mark->value & ~(unsigned long)UINT32_MAX) | (uint32_t)id;
    return mark->limit < COUNT(unused_limits) ||
           error_set(error, "cannot mark the command's processes: Postern needs `ulimit -Hx` or "
                            "`ulimit -Hm` to be unlimited");
}

bool tree_mark_take(const TreeMark *mark, bool locked, Error *error) {
    const int resource = unused_limits[mark->limit].resource;
    struct sock_filter steps[] = {
        LOAD(nr, 0),
        SKIP(OLD_SETRLIMIT, 0, 2),
        LOAD(args[0], LOW_HALF),
        SKIP((uint32_t)resource, 7, 8),
        SKIP(SYS_prlimit64, 0, 7),
        LOAD(args[1], LOW_HALF),
        SKIP((uint32_t)resource, 0, 5),
        LOAD(args[2], 0), /* the new limit, which is NULL for a look */
        SKIP(0, 0, 2),
        LOAD(args[2], 4),
        SKIP(0, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {COUNT(steps), steps};
    return (setrlimit(resource, &(struct rlimit){mark->value, mark->value}) == 0 &&
            (!locked || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) == 0)) ||
           error_errno(error, "cannot mark the command's processes");
}

/* Whoever cannot see its processes any more exits, which ends them all. */
static DIR *open_processes(void) {
    DIR *proc = opendir("/proc");
    if (!proc)
        _exit(1);
    return proc;
}

/* 0 after the last. */
static pid_t next_process(DIR *proc) {
    for (const struct dirent *entry; (entry = readdir(proc));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            return pid;
    }
    return 0;
}

/* The descriptor keeps to that process, even if its number is given to another. */
static int read_process(pid_t pid, const char *name, Buf *text) {
    AUTO_FREE char *path = xprintf("/proc/%d", pid);
    int process = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int file = process < 0 ? -1 : openat(process, name, O_RDONLY | O_CLOEXEC);
    if (file < 0 && errno == EMFILE)
        _exit(1);
    if (file >= 0)
        fd_read_all(file, 16 * KIB, text, IGNORE_ERROR);
    return process;
}

static bool signal_if_marked(const TreeMark *mark, pid_t pid, int number) {
    SCOPED(Buf) limits = {0};
    AUTO_CLOSE int process = read_process(pid, "limits", &limits);
    const char *label = unused_limits[mark->limit].label, *line = strstr(buf_text(&limits), label);
    if (!line || strtoul(line + strlen(label), NULL, 10) != mark->value)
        return false;
    if (number)
        syscall(SYS_pidfd_send_signal, process, number, NULL, 0);
    return true;
}

bool tree_signal(TreeMark *mark, int number) {
    if (!number && mark->member && signal_if_marked(mark, mark->member, 0))
        return true;
    DIR *proc = open_processes();
    mark->member = 0;
    for (pid_t pid; (number || !mark->member) && (pid = next_process(proc));)
        if (signal_if_marked(mark, pid, number))
            mark->member = pid;
    closedir(proc);
    return mark->member != 0;
}

static bool is_own_child(pid_t pid) {
    siginfo_t ignored;
    return waitid(P_PID, (id_t)pid, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static bool has_children(void) {
    siginfo_t ignored;
    return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

bool has_child_besides(pid_t spared) {
    DIR *proc = open_processes();
    pid_t pid;
    while ((pid = next_process(proc)) && (pid == spared || !is_own_child(pid)))
        ;
    closedir(proc);
    return pid != 0;
}

/* A child's pid cannot be reused before it is reaped, so this hits nothing else. The children of
 * each one that dies become ours, for the next round. */
void descendants_end(const pid_t *spared, size_t count) {
    for (bool found = true; found && has_children();) {
        VEC(pid_t) killed = {0};
        DIR *proc = open_processes();
        for (pid_t pid; (pid = next_process(proc));) {
            bool ends = is_own_child(pid);
            for (size_t i = 0; i < count; i++)
                ends &= pid != spared[i];
            if (ends && kill(pid, SIGKILL) == 0)
                vec_push(&killed, pid);
        }
        closedir(proc);
        VEC_EACH (pid, &killed)
            waitpid(*pid, NULL, WNOHANG | __WALL);
        found = killed.count > 0;
        vec_clear(&killed);
        if (found) /* a wait for one could last for good: its tracer may be an orphan to come */
            usleep(200);
    }
}
