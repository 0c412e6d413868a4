#include "broker/daemon/call/job_input.h"

#include "broker/daemon/core/broker.h"

#include <errno.h>
#include <unistd.h>

#define KEY_END_OF_FILE "\x04"
#define KEY_KILL_LINE "\x15"
/* A terminal's end of file is a key, which one read uses up and a change of mode loses. */
#define REPEAT_END_MS 250

void job_input_close(JobInput *input) {
    if (input->writable)
        event_free(steal(&input->writable));
    timer_free(steal(&input->repeat_end));
    close_fd(&input->fd);
    buf_clear(&input->queue);
    buf_clear(&input->rest);
    strings_clear(&input->folders);
    input->ended = true;
}

static void press_end(void *context) {
    JobInput *input = context;
    if (write(input->fd, KEY_END_OF_FILE, 1) > 0 || errno == EAGAIN)
        timer_start(input->repeat_end, REPEAT_END_MS);
}

static void write_queue(JobInput *input) {
    if (input->fd < 0)
        return;
    ssize_t wrote = input->queue.len ? write(input->fd, input->queue.data, input->queue.len) : 0;
    bool broken = wrote < 0 && errno != EAGAIN && errno != EINTR;
    buf_consume(&input->queue, (size_t)MAX(wrote, 0));
    if (broken || (input->ended && !input->queue.len && !input->terminal)) {
        job_input_close(input);
    } else if (input->queue.len) {
        event_add(input->writable, NULL);
    } else if (input->ended && !input->repeat_end) {
        input->repeat_end = timer_new(press_end, input);
        press_end(input);
    }
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *context) {
    JobInput *input = context;
    write_queue(input);
    if (!input->queue.len)
        broker_wake();
}

void job_input_open(JobInput *input, int fd) {
    input->fd = fd;
    evutil_make_socket_nonblocking(fd);
    input->writable = must(event_new(loop(), fd, EV_WRITE, on_writable, input));
    write_queue(input);
}

void job_input_add(JobInput *input, Str bytes, const InputVerdict *verdict, bool last) {
    size_t rest = last ? 0 : MIN(verdict->rest, bytes.len);
    size_t from = input->held ? 0 : MIN(input->rest.len, bytes.len);
    size_t to = bytes.len - (verdict->held ? rest : 0);
    if (from < to)
        buf_put(&input->queue, (Str){bytes.data + from, to - from});
    buf_resize(&input->rest, 0);
    if (rest)
        buf_put(&input->rest, (Str){bytes.data + bytes.len - rest, rest});
    input->held = verdict->held;
    strings_clear(&input->folders);
    strings_add_all(&input->folders, strings_list(&verdict->folders));
    input->ended = last;
    write_queue(input);
}

void job_input_drop_line(JobInput *input) {
    if (input->held) {
        buf_resize(&input->rest, 0);
    } else if (input->terminal && input->rest.len && !input->ended) {
        buf_puts(&input->rest, KEY_KILL_LINE);
        buf_puts(&input->queue, KEY_KILL_LINE);
        write_queue(input);
    }
}
