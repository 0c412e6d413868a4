/*
 * The masker knows a secret only when it is whole. So the end of the output is held back until more
 * has come, or the program has been quiet: briefly for whole words, and longer for a word that is
 * cut off. If a secret is finished later still, the window has its start, and the rest is masked.
 */
#include "broker/daemon/call/job_output.h"

#include "broker/daemon/core/broker.h"
#include "broker/daemon/core/hints.h"

#include <ctype.h>

#define QUIET_MS 20
#define QUIET_IN_WORD_MS 5000

static size_t max_unread(void) {
    return broker.config->limits.tool_output_bytes;
}

static void trim_unread(JobOutput *output) {
    size_t excess = output->unread.len - str_tail(buf_str(&output->unread), max_unread()).len;
    output->missed += excess;
    buf_consume(&output->unread, excess);
}

static void deliver(JobOutput *output, Str bytes) {
    if (!bytes.len)
        return;
    if (output->sink.masked) {
        output->sink.masked(output->sink.context, bytes);
        return;
    }
    if (!output->unread.len)
        broker_wake();
    buf_put(&output->unread, bytes);
    if (output->unread.len > 2 * max_unread())
        trim_unread(output);
}

static void pass_until(JobOutput *output, size_t end) {
    SCOPED(Buf) masked = {0};
    if (end <= output->passed)
        return;
    end = mask_text_part(broker.masker, &masked, buf_str(&output->window), output->passed, end);
    size_t stale = end - MIN(end, mask_stream_reach(broker.masker));
    buf_consume(&output->window, stale);
    output->passed = end - stale;
    deliver(output, buf_str(&masked));
}

static void on_quiet(void *context) {
    JobOutput *output = context;
    size_t end = output->window.len;
    while (!output->holds_word && !output->echoes && end > output->passed &&
           !isspace((unsigned char)output->window.data[end - 1]))
        end--;
    output->holds_word = end < output->window.len;
    if (output->holds_word)
        timer_start(output->quiet, QUIET_IN_WORD_MS);
    pass_until(output, end);
}

static void on_bytes(void *context, Str bytes) {
    JobOutput *output = context;
    size_t reach = mask_stream_reach(broker.masker);
    output->total += bytes.len;
    hints_keep_ends(&output->ends, bytes);
    if (output->sink.raw)
        output->sink.raw(output->sink.context, bytes);
    if (output->sink.raw && !output->sink.masked)
        return;
    if (!reach) {
        deliver(output, bytes);
        return;
    }
    buf_put(&output->window, bytes);
    pass_until(output, output->window.len - MIN(output->window.len, reach));
    if (!output->quiet)
        output->quiet = timer_new(on_quiet, output);
    /* Output that never pauses must not put off its own release. */
    if (output->holds_word || !timer_running(output->quiet))
        timer_start(output->quiet, QUIET_MS);
    output->holds_word = false;
}

void job_output_open(JobOutput *output, int fd) {
    output->pipe_reader = pipe_reader_new(fd, on_bytes, output);
}

void job_output_flush(JobOutput *output, bool close) {
    if (close)
        pipe_reader_free(steal(&output->pipe_reader));
    else
        pipe_reader_drain(output->pipe_reader);
    pass_until(output, output->window.len);
}

bool job_output_has_news(const JobOutput *output) {
    return output->unread.len > 0;
}

uint64_t job_output_take(JobOutput *output, Buf *out) {
    trim_unread(output);
    uint64_t missed = output->missed;
    size_t count =
        output->pipe_reader ? utf8_finished_bytes(buf_str(&output->unread)) : output->unread.len;
    buf_put(out, (Str){output->unread.data, count});
    buf_consume(&output->unread, count);
    output->missed = 0;
    return missed;
}

void job_output_clear(JobOutput *output) {
    output->sink = (OutputSink){0};
    pipe_reader_free(output->pipe_reader);
    timer_free(output->quiet);
    buf_clear(&output->window);
    buf_clear(&output->unread);
    buf_clear(&output->ends);
}
