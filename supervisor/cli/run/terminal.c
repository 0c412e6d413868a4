#include "supervisor/cli/run/terminal.h"

#include "protocol/base/clock.h"
#include "protocol/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define COPY_BYTES (16 * KIB)
/* Past this, the agent waits in its next write. */
#define MAX_HELD_BYTES (8 * MIB)
#define SLOW_BYTES_PER_MS 32
#define MAX_LAG_MS 10000
#define REDRAW_MS 250

static int open_pair(Terminal *terminal) {
    terminal->master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (terminal->master < 0 || unlockpt(terminal->master) < 0 ||
        tcgetattr(terminal->screen, &terminal->saved) < 0 ||
        tcsetattr(terminal->master, TCSANOW, &terminal->saved) < 0)
        return -1;
    terminal_resize(terminal);
    return ioctl(terminal->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

static _Noreturn void copy_all(int from, int to) {
    char bytes[COPY_BYTES];
    dup2(from, STDIN_FILENO);
    dup2(to, STDOUT_FILENO);
    closefrom(STDERR_FILENO);
    for (ssize_t got; (got = read(STDIN_FILENO, bytes, sizeof(bytes))) > 0;)
        if (!fd_write_all(STDOUT_FILENO, (Str){bytes, (size_t)got}, IGNORE_ERROR))
            break;
    _exit(0);
}

static bool leads_to_program(int fd) {
    struct stat status;
    return fstat(fd, &status) < 0 || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
}

/* With the descriptor of a file or device, the agent could change its mode or cut it short. */
static int stand_in(Terminal *terminal, int fd) {
    struct stat status, before;
    int ends[2];
    if (leads_to_program(fd) || fstat(fd, &status) < 0)
        return fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (fd == STDERR_FILENO && fstat(STDOUT_FILENO, &before) == 0 &&
        before.st_dev == status.st_dev && before.st_ino == status.st_ino)
        return fcntl(terminal->given[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0); /* keeps their order */
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    const bool input = fd == STDIN_FILENO;
    AUTO_CLOSE int near = ends[input];
    AUTO_CLOSE int far = ends[!input];
    if ((terminal->copiers[fd] = fork()) == 0)
        copy_all(input ? fd : near, input ? near : fd);
    return terminal->copiers[fd] < 0 ? -1 : steal_fd(&far);
}

bool terminal_open(Terminal *terminal, Error *error) {
    static const int screens[] = {STDIN_FILENO, STDERR_FILENO, STDOUT_FILENO};
    *terminal = (Terminal){.master = -1, .screen = -1, .given = {-1, -1, -1}};
    for (size_t i = 0; i < COUNT(screens); i++)
        if (isatty(screens[i]))
            terminal->screen = screens[i];
    AUTO_CLOSE int own = terminal->screen < 0 ? -1 : open_pair(terminal);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if ((terminal->given[fd] =
                 isatty(fd) ? fcntl(own, F_DUPFD_CLOEXEC, 0) : stand_in(terminal, fd)) < 0)
            return error_errno(error, "cannot make the agent's standard streams");
    /* A job in the background would be stopped for reading. */
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    terminal->typing = isatty(STDIN_FILENO) && (foreground < 0 || foreground == getpgrp());
    terminal->can_cover = terminal->typing && (isatty(STDOUT_FILENO) || isatty(STDERR_FILENO)) &&
                          !leads_to_program(STDOUT_FILENO) && !leads_to_program(STDERR_FILENO);
    return true;
}

void terminal_set_raw(Terminal *terminal, bool raw) {
    struct termios mode = terminal->saved;
    if (raw == terminal->raw || (raw && !terminal->typing))
        return;
    if (raw)
        cfmakeraw(&mode);
    /* The rest of a pipeline prints here too, and its lines must still start at the left. */
    if (!isatty(STDOUT_FILENO) || !isatty(STDERR_FILENO))
        mode.c_oflag = terminal->saved.c_oflag;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &mode);
    terminal->raw = raw;
}

void terminal_resize(Terminal *terminal) {
    struct winsize size, before;
    if (terminal->master < 0 || ioctl(terminal->screen, TIOCGWINSZ, &size) < 0 ||
        ioctl(terminal->master, TIOCGWINSZ, &before) < 0)
        return;
    if (!terminal->resize_ms && (size.ws_row != before.ws_row || size.ws_col != before.ws_col))
        screen_take_resize(&terminal->agents);
    terminal->resize_ms = 0;
    if (!terminal->covered)
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

struct winsize terminal_size(const Terminal *terminal) {
    struct winsize size;
    const bool known =
        ioctl(terminal->screen, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col;
    return known ? size : (struct winsize){.ws_row = 24, .ws_col = 80};
}

int terminal_watch(const Terminal *terminal, struct pollfd watched[TERMINAL_WATCHES]) {
    const bool waiting = terminal->typed.len > 0;
    const bool reads = terminal->typing && (!waiting || terminal->covered);
    const int events = (terminal->held.len < MAX_HELD_BYTES ? POLLIN : 0) | (waiting ? POLLOUT : 0);
    const uint64_t due = terminal->resize_ms;
    watched[0] = (struct pollfd){reads ? STDIN_FILENO : -1, POLLIN, 0};
    watched[1] = (struct pollfd){events ? terminal->master : -1, (short)events, 0};
    return due ? (int)(due - MIN(due, clock_ms())) : -1;
}

void terminal_show(const Terminal *terminal, Str bytes) {
    fd_write_all(terminal->screen, bytes, IGNORE_ERROR);
}

/* The buffers on the way bound how far plain text can put a terminal behind. Nothing bounds the
 * rest.
 */
static void pass_output(Terminal *terminal, Str bytes) {
    SCOPED(Buf) safe = {0};
    const uint64_t now = clock_ms(), before = MAX(terminal->caught_up_ms, now);
    const size_t work =
        terminal->can_cover ? screen_take_output(&terminal->agents, bytes, &safe) : 0;
    terminal_show(terminal, terminal->can_cover ? buf_str(&safe) : bytes);
    terminal->caught_up_ms =
        MIN(before + safe.len / SLOW_BYTES_PER_MS, MAX(before, now + MAX_LAG_MS)) +
        work / SLOW_BYTES_PER_MS;
}

/* False once there is nothing more for now. */
static bool show_output(Terminal *terminal) {
    char bytes[COPY_BYTES];
    ssize_t got = read(terminal->master, bytes, sizeof(bytes));
    if (got > 0 && terminal->covered)
        buf_put(&terminal->held, (Str){bytes, (size_t)got});
    else if (got > 0)
        pass_output(terminal, (Str){bytes, (size_t)got});
    return got > 0;
}

void terminal_copy(Terminal *terminal, const struct pollfd watched[TERMINAL_WATCHES], Buf *keys) {
    Buf *typed = &terminal->typed;
    if (watched[0].revents) {
        ssize_t got = read(STDIN_FILENO, buf_reserve(keys, COPY_BYTES), COPY_BYTES);
        buf_resize(keys, keys->len + (size_t)MAX(got, 0));
        terminal->typing = got > 0 || (got < 0 && errno == EAGAIN);
    }
    if (typed->len > 0) {
        ssize_t wrote = write(terminal->master, typed->data, typed->len);
        buf_consume(typed, (size_t)MAX(wrote, 0));
    }
    if (watched[1].revents & ~POLLOUT)
        show_output(terminal);
    if (terminal->resize_ms && clock_ms() >= terminal->resize_ms)
        terminal_resize(terminal);
}

void terminal_type(Terminal *terminal, Str bytes) {
    buf_put(&terminal->typed, bytes);
}

void terminal_cover(Terminal *terminal) {
    SCOPED(Buf) out = {0};
    screen_cover(&terminal->agents, &out);
    terminal_show(terminal, buf_str(&out));
    terminal->covered = true;
}

/* A program that fills the screen draws all of it again when its size changes. */
static void ask_for_redraw(Terminal *terminal) {
    struct winsize size = terminal_size(terminal);
    size.ws_col--;
    ioctl(terminal->master, TIOCSWINSZ, &size);
    terminal->resize_ms = clock_ms() + REDRAW_MS;
}

void terminal_uncover(Terminal *terminal) {
    SCOPED(Buf) out = {0};
    const bool whole = screen_uncover(&terminal->agents, &out);
    terminal_show(terminal, buf_str(&out));
    terminal->covered = false;
    pass_output(terminal, buf_str(&terminal->held));
    buf_clear(&terminal->held);
    terminal_resize(terminal);
    if (!whole)
        ask_for_redraw(terminal);
}

void terminal_close(Terminal *terminal) {
    for (size_t fd = 0; fd < COUNT(terminal->given); fd++)
        close_fd(&terminal->given[fd]);
    if (terminal->copiers[STDIN_FILENO] > 0)
        kill(terminal->copiers[STDIN_FILENO], SIGKILL);
    for (size_t fd = 0; fd < COUNT(terminal->copiers); fd++) {
        if (terminal->copiers[fd] > 0)
            waitpid(terminal->copiers[fd], NULL, 0);
        terminal->copiers[fd] = 0;
    }
    while (terminal->master >= 0 && show_output(terminal))
        continue;
    close_fd(&terminal->master);
    if (terminal->raw)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal->saved);
    terminal->raw = false;
    buf_clear(&terminal->typed);
    screen_clear(&terminal->agents);
}
