#include "supervisor/cli/exec_input.h"

#include "protocol/base/base64.h"
#include "protocol/base/clock.h"
#include "protocol/json/splice.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* Text that ends this soon goes with the command, so that one decision covers both. */
#define GATHER_MS 200
/* A shell may be reading it, and a command has a limit. */
#define TEXT_PIECE_BYTES (64 * KIB)
/* A person must be able to approve it. */
#define DATA_PIECE_BYTES (240 * KIB)
#define MAX_UNSENT_BYTES (512 * KIB)

static bool is_text(Str bytes) {
    uint32_t code_point;
    for (size_t at = 0, size; at < bytes.len; at += size)
        if (!(size = utf8_decode((Str){bytes.data + at, bytes.len - at}, &code_point)) ||
            !code_point)
            return false;
    return true;
}

void exec_input_read(ExecInput *input) {
    size_t room = MAX_UNSENT_BYTES - input->unsent.len;
    ssize_t got = read(STDIN_FILENO, buf_reserve(&input->unsent, room), room);
    buf_resize(&input->unsent, input->unsent.len + (size_t)MAX(got, 0));
    input->at_end = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
}

static void gather(ExecInput *input) {
    struct pollfd watched = {STDIN_FILENO, POLLIN, 0};
    for (uint64_t due = clock_ms() + GATHER_MS, now;
         !input->at_end && input->unsent.len <= TEXT_PIECE_BYTES && (now = clock_ms()) < due &&
         poll(&watched, 1, (int)(due - now)) > 0;)
        exec_input_read(input);
}

void exec_input_add_size(const ExecInput *input, Buf *out) {
    struct winsize size;
    if (input->resized >= 0)
        (void)!read(input->resized, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo));
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (ioctl(fd, TIOCGWINSZ, &size) == 0) {
            json_add_number(out, "rows", size.ws_row);
            json_add_number(out, "columns", size.ws_col);
            return;
        }
    }
}

static void ask_for_terminal(ExecInput *input, Buf *arguments, Buf *meta) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    sigprocmask(SIG_BLOCK, &set, NULL);
    input->resized = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    input->is_terminal = tcgetattr(STDIN_FILENO, &input->saved) == 0;
    json_add_bool(arguments, "terminal", true);
    json_open(meta, "postern/size", '{');
    exec_input_add_size(input, meta);
    buf_putc(meta, '}');
}

void exec_input_open(ExecInput *input, const Options *options, Buf *arguments, Buf *meta) {
    if (options->terminal)
        ask_for_terminal(input, arguments, meta);
    if (!options->terminal && !options->interactive)
        return;
    if (!isatty(STDIN_FILENO))
        gather(input);
    input->wanted = !input->at_end || !input->unsent.len || !is_text(buf_str(&input->unsent));
    if (input->wanted)
        json_add_bool(meta, "postern/input", true);
    else
        json_add_string(arguments, "stdin", buf_str(&input->unsent));
}

void exec_input_suspend(const ExecInput *input, bool suspended) {
    struct termios mode = input->saved;
    if (!input->raw)
        return;
    cfmakeraw(&mode);
    /* The rest of a pipeline prints here too, and its lines must still start at the left. */
    if (suspended || !isatty(STDOUT_FILENO))
        mode.c_oflag = input->saved.c_oflag;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &mode);
}

void exec_input_begin(ExecInput *input) {
    input->begun = true;
    input->raw = input->is_terminal;
    exec_input_suspend(input, false);
}

int exec_input_fd(const ExecInput *input) {
    bool reads =
        input->wanted && input->begun && !input->at_end && input->unsent.len < MAX_UNSENT_BYTES;
    return reads ? STDIN_FILENO : -1;
}

bool exec_input_take(ExecInput *input, Buf *arguments, Buf *meta) {
    Str all = buf_str(&input->unsent),
        piece = str_head(all, input->is_data ? DATA_PIECE_BYTES : TEXT_PIECE_BYTES);
    SCOPED(Buf) encoded = {0};
    if (!input->wanted || input->end_sent || (!all.len && !input->at_end))
        return false;
    if (is_text(piece)) {
        json_add_string(arguments, "input", piece);
    } else {
        base64_put(&encoded, piece);
        json_add_string(arguments, "input", buf_str(&encoded));
        json_add_bool(meta, "postern/base64", true);
    }
    input->end_sent = input->at_end && piece.len == all.len;
    if (input->end_sent)
        json_add_bool(arguments, "close", true);
    buf_consume(&input->unsent, piece.len);
    return true;
}

void exec_input_drop(ExecInput *input) {
    input->wanted = false;
}

void exec_input_close(ExecInput *input) {
    /* What is unread may be the terminal's answer to the command, which no shell should get. */
    if (input->raw)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &input->saved);
    input->raw = input->wanted = false;
    close_fd(&input->resized);
    buf_clear(&input->unsent);
}
