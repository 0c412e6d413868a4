#include "supervisor/monitor/caller.h"

#include "protocol/base/file.h"
#include "supervisor/monitor/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define PAGE_BYTES ((size_t)4096) /* or a divisor of it */
#define SHORT_TEXT_BYTES ((size_t)256)
/* The kernel takes at most 6 MiB of arguments. */
#define MAX_LIST_BYTES (6 * MIB)
#define PIDFD_OF_THREAD O_EXCL

/* Descriptors that stay tied to one thread, and fail once it has gone. So a stale one is only
 * opened again. */
typedef struct Handles {
    pid_t thread;
    int status, pidfd;
    int cwd; /* the link in /proc itself */
} Handles;

static Handles recent[32];

static Handles *handles_of(pid_t thread) {
    Handles *handles = &recent[(size_t)thread % COUNT(recent)];
    if (handles->thread == thread)
        return handles;
    if (handles->thread) {
        close_fd(&handles->status);
        close_fd(&handles->pidfd);
        close_fd(&handles->cwd);
    }
    *handles = (Handles){thread, -1, -1, -1};
    return handles;
}

int caller_read(pid_t thread, uint64_t address, void *out, size_t size) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): this is another process's address */
    const struct iovec from = {(void *)(uintptr_t)address, size};
    const ssize_t got = process_vm_readv(thread, &(struct iovec){out, size}, 1, &from, 1, 0);
    return got == (ssize_t)size ? 0 : got < 0 && errno == EPERM ? -EACCES : -EFAULT;
}

int caller_read_text(pid_t thread, uint64_t address, char *out, size_t size) {
    for (size_t have = 0, step; have < size; have += step) {
        step = MIN(size - have, PAGE_BYTES - (address + have) % PAGE_BYTES);
        step = have ? step : MIN(step, SHORT_TEXT_BYTES);
        const int problem = caller_read(thread, address + have, out + have, step);
        if (problem || memchr(out + have, '\0', step))
            return problem;
    }
    return -ENAMETOOLONG;
}

/* The last page that was read: a vector's parts mostly lie side by side. */
typedef struct Window {
    pid_t thread;
    uint64_t start;
    bool filled;
    char bytes[PAGE_BYTES];
} Window;

/* Sets `rest` to the bytes from `address` to the end of its page. */
static int window_show(Window *window, uint64_t address, Str *rest) {
    const size_t offset = address % PAGE_BYTES;
    *rest = (Str){window->bytes + offset, PAGE_BYTES - offset};
    if (window->filled && window->start == address - offset)
        return 0;
    window->start = address - offset;
    window->filled = true;
    return caller_read(window->thread, window->start, window->bytes, PAGE_BYTES);
}

static int read_pointer(Window *window, uint64_t address, uint64_t *pointer) {
    Str rest;
    const int problem = window_show(window, address, &rest);
    if (problem || rest.len < sizeof(*pointer))
        return problem ?: caller_read(window->thread, address, pointer, sizeof(*pointer));
    memcpy(pointer, rest.data, sizeof(*pointer));
    return 0;
}

static int read_word(Window *window, uint64_t address, size_t max, Buf *word) {
    for (Str rest; word->len <= max;) {
        const int problem = window_show(window, address + word->len, &rest);
        if (problem)
            return problem;
        const size_t length = strnlen(rest.data, rest.len);
        buf_put(word, (Str){rest.data, length});
        if (length < rest.len)
            return 0;
    }
    return -E2BIG;
}

int caller_read_list(pid_t thread, uint64_t address, Strings *out) {
    Window pointers = {thread}, words = {thread};
    SCOPED(Buf) word = {0};
    for (size_t total = 0; address; address += sizeof(uint64_t)) {
        uint64_t pointer = 0;
        int problem = total < MAX_LIST_BYTES ? read_pointer(&pointers, address, &pointer) : -E2BIG;
        buf_resize(&word, 0);
        if (problem || !pointer ||
            (problem = read_word(&words, pointer, MAX_LIST_BYTES - total, &word)))
            return problem;
        total += sizeof(pointer) + word.len + 1;
        strings_add(out, buf_text(&word));
    }
    return 0;
}

int caller_read_sized(pid_t thread, uint64_t address, uint64_t size, void *out, size_t known) {
    char bytes[PAGE_BYTES];
    if (size < known || size > sizeof(bytes))
        return size < known ? -EINVAL : -E2BIG;
    const int problem = caller_read(thread, address, bytes, size);
    if (problem)
        return problem;
    for (size_t i = known; i < size; i++)
        if (bytes[i])
            return -E2BIG;
    memcpy(out, bytes, known);
    return 0;
}

typedef struct ProcName {
    char text[48];
} ProcName;

static ProcName link_of(pid_t thread, int fd) {
    ProcName name;
    if (fd == AT_FDCWD)
        snprintf(name.text, sizeof(name.text), "%d/cwd", thread);
    else
        snprintf(name.text, sizeof(name.text), "%d/fd/%d", thread, fd);
    return name;
}

static ssize_t read_cwd(pid_t thread, char out[PATH_MAX]) {
    Handles *handles = handles_of(thread);
    const ssize_t length = handles->cwd < 0 ? -1 : readlinkat(handles->cwd, "", out, PATH_MAX);
    if (length >= 0)
        return length;
    close_fd(&handles->cwd);
    handles->cwd =
        openat(monitor.proc, link_of(thread, AT_FDCWD).text, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return handles->cwd < 0 ? -1 : readlinkat(handles->cwd, "", out, PATH_MAX);
}

int caller_path(pid_t thread, int fd, char out[PATH_MAX]) {
    const ssize_t length = fd == AT_FDCWD
                               ? read_cwd(thread, out)
                               : readlinkat(monitor.proc, link_of(thread, fd).text, out, PATH_MAX);
    if (length < 0 || length == PATH_MAX)
        return length < 0 ? -errno : -ENAMETOOLONG;
    out[length] = '\0';
    return (int)length;
}

static bool read_status(pid_t thread, char *text, size_t size) {
    Handles *handles = handles_of(thread);
    ssize_t length = handles->status < 0 ? -1 : pread(handles->status, text, size - 1, 0);
    if (length <= 0) {
        ProcName name;
        snprintf(name.text, sizeof(name.text), "%d/status", thread);
        close_fd(&handles->status);
        handles->status = openat(monitor.proc, name.text, O_RDONLY | O_CLOEXEC);
        length = pread(handles->status, text, size - 1, 0);
    }
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

/* The process's name, which comes first, has its line breaks escaped. */
static uint64_t status_field(const char *text, const char *label, int base) {
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

/* Before Linux 6.9 only a process has a pidfd. Its threads share its descriptors, as a rule. */
static int open_pidfd(pid_t thread) {
    char text[SHORT_TEXT_BYTES];
    const int pidfd = (int)syscall(SYS_pidfd_open, thread, PIDFD_OF_THREAD);
    return pidfd >= 0 || !read_status(thread, text, sizeof(text))
               ? pidfd
               : (int)syscall(SYS_pidfd_open, (pid_t)status_field(text, "\nTgid:", 10), 0);
}

static int copy_file(pid_t thread, int fd) {
    Handles *handles = handles_of(thread);
    if (handles->pidfd >= 0) {
        const int copy = (int)syscall(SYS_pidfd_getfd, handles->pidfd, fd, 0);
        if (copy >= 0)
            return copy;
        close_fd(&handles->pidfd);
    }
    handles->pidfd = open_pidfd(thread);
    return handles->pidfd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, handles->pidfd, fd, 0);
}

int caller_file(pid_t thread, int fd) {
    int ours = fd == AT_FDCWD ? -1 : copy_file(thread, fd);
    if (ours < 0 && (fd == AT_FDCWD || errno != EBADF)) /* Docker forbids pidfd_getfd() */
        ours = openat(monitor.proc, link_of(thread, fd).text, O_PATH | O_CLOEXEC);
    return ours >= 0 ? ours : errno == ENOENT ? -EBADF : -errno;
}

/* The mode of the link in /proc says how the file was opened. */
bool caller_file_is_path(pid_t thread, int fd, int ours) {
    struct stat link;
    return (fcntl(ours, F_GETFL) & O_PATH) &&
           (fstatat(monitor.proc, link_of(thread, fd).text, &link, AT_SYMLINK_NOFOLLOW) < 0 ||
            !(link.st_mode & (S_IRUSR | S_IWUSR)));
}

int caller_umask(pid_t thread) {
    char text[SHORT_TEXT_BYTES];
    return read_status(thread, text, sizeof(text)) && strstr(text, "\nUmask:")
               ? (int)status_field(text, "\nUmask:", 8)
               : -ESRCH;
}

#define SIGNAL_BIT(number) ((uint64_t)1 << ((number)-1))

bool caller_has_handlers(pid_t thread) {
    /* Faults come from the thread's own steps, and libc's two signals restart calls. */
    const uint64_t harmless = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
                              SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(32) | SIGNAL_BIT(33);
    char text[2 * PAGE_BYTES];
    return !read_status(thread, text, sizeof(text)) || !strstr(text, "\nSigCgt:") ||
           status_field(text, "\nSigCgt:", 16) & ~harmless;
}

bool caller_is_signalled(pid_t thread, bool *shared) {
    char text[2 * PAGE_BYTES];
    read_status(thread, text, sizeof(text));
    const uint64_t open = ~status_field(text, "\nSigBlk:", 16);
    *shared = status_field(text, "\nShdPnd:", 16) & open;
    return status_field(text, "\nSigPnd:", 16) & open;
}
