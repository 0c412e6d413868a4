#include "broker/mcp/stream.h"

#include "protocol/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
#define KEPT_BUFFER_BYTES MIB
/* Large messages come in series, and fresh pages cost more than the copying does. */
#define LARGE_BUFFER_MS 1000
/* More than a pipe holds, and a bound if something still writes to it. */
#define MAX_LAST_READS 32
/* A line that gains less than READ_BYTES in this time only trickles. */
#define RECEIVING_MS 250

struct Stream {
    int in_fd, out_fd;
    StreamHandler handler;
    struct event *readable, *writable;
    Timer *shrink;

    Buf in;
    size_t line_start, scanned;
    uint64_t grown_ms;   /* when a long line last passed a multiple of READ_BYTES */
    void (*hurry)(void); /* set while bytes before `line_start` are held */
    Sniff *skipping;
    bool skip_reported;
    bool at_end, end_reported, paused, dispatching, freed;

    Buf out;
    size_t out_sent;
    uint64_t written;
    bool write_due, broken;
};

static size_t max_line_bytes;

void streams_limit(size_t line_bytes) {
    max_line_bytes = line_bytes;
}

static bool is_spare(const Buf *buf) {
    return buf->len == 0 && buf->cap > KEPT_BUFFER_BYTES;
}

static void on_shrink(void *context) {
    Stream *stream = context;
    if (is_spare(&stream->in))
        buf_clear(&stream->in);
    if (is_spare(&stream->out))
        buf_clear(&stream->out);
}

static void shed(Stream *stream, Buf *buf, size_t count) {
    buf_consume(buf, count);
    if (is_spare(buf) && !timer_running(stream->shrink))
        timer_start(stream->shrink, LARGE_BUFFER_MS);
}

static void shed_sent(Stream *stream) {
    shed(stream, &stream->out, stream->out_sent);
    stream->out_sent = 0;
}

static void skip(Stream *stream, Str bytes, bool line_ends) {
    Sniff *sniff = stream->skipping;
    if (!stream->skip_reported) {
        sniff_feed(sniff, bytes);
        stream->skip_reported = sniff->id[0] || line_ends;
        if (stream->skip_reported)
            stream->handler.oversize(stream->handler.context, sniff);
    }
    if (line_ends) {
        free(steal(&stream->skipping));
        stream->skip_reported = false;
    }
}

/* Takes one line, or the part of one that is being skipped. False if more must be read first. */
static bool take_line(Stream *stream) {
    Buf *in = &stream->in;
    if (stream->line_start == in->len && !(stream->at_end && stream->skipping))
        return false;
    char *start = in->data + stream->line_start;
    char *newline = memchr(in->data + stream->scanned, '\n', in->len - stream->scanned);
    size_t len = (size_t)((newline ? newline : in->data + in->len) - start);
    bool whole = newline || stream->at_end;
    stream->scanned = stream->line_start + len + (newline != NULL);

    if (!stream->skipping && len > max_line_bytes)
        stream->skipping = NEW(Sniff);
    if (!whole && !stream->skipping)
        return false;
    stream->line_start = stream->scanned;
    if (stream->skipping)
        skip(stream, (Str){start, len}, whole);
    else if (strspn(start, " \t\r") < len)
        stream->handler.line(stream->handler.context, start, len);
    return true;
}

static bool read_some(Stream *stream) {
    if (stream->hurry)
        stream->hurry();
    ssize_t got = read(stream->in_fd, buf_reserve(&stream->in, READ_BYTES), READ_BYTES);
    if (got > 0 && (stream->in.len + (size_t)got) / READ_BYTES > stream->in.len / READ_BYTES)
        stream->grown_ms = clock_ms();
    if (got > 0)
        buf_resize(&stream->in, stream->in.len + (size_t)got);
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        stream->at_end = true;
    return got > 0;
}

static void shed_taken(Stream *stream) {
    if (stream->dispatching || stream->hurry)
        return;
    stream->scanned -= stream->line_start;
    shed(stream, &stream->in, stream->line_start);
    stream->line_start = 0;
}

static void take_lines(Stream *stream) {
    stream->dispatching = true;
    while (!stream->freed && !stream->paused && take_line(stream))
        continue;
    stream->dispatching = false;
    shed_taken(stream);
}

bool stream_hold(Stream *stream, Str bytes, void (*hurry)(void)) {
    if (!stream->dispatching || stream->hurry ||
        (uintptr_t)bytes.data - (uintptr_t)stream->in.data >= stream->line_start)
        return false;
    stream->hurry = hurry;
    return true;
}

void stream_let_go(Stream *stream) {
    stream->hurry = NULL;
    shed_taken(stream);
}

static void on_readable(evutil_socket_t fd UNUSED, short what, void *argument) {
    Stream *stream = argument;
    if ((what & EV_READ) && !stream->at_end)
        read_some(stream);
    take_lines(stream);
    if (stream->freed) {
        stream_free(stream);
    } else if (stream->at_end && !stream->paused && !stream->end_reported) {
        stream->end_reported = true;
        event_del(stream->readable);
        stream->handler.ended(stream->handler.context);
    }
}

void stream_read_rest(Stream *stream) {
    for (int i = 0; i < MAX_LAST_READS && !stream->at_end && read_some(stream); i++)
        continue;
    take_lines(stream);
    if (stream->freed)
        stream_free(stream);
}

bool stream_is_receiving(const Stream *stream) {
    return stream->in.len > stream->line_start && clock_ms() - stream->grown_ms < RECEIVING_MS;
}

void stream_pause(Stream *stream, bool paused) {
    if (stream->paused == paused || stream->end_reported)
        return;
    stream->paused = paused;
    if (paused) {
        event_del(stream->readable);
    } else {
        event_add(stream->readable, NULL);
        event_active(stream->readable, EV_TIMEOUT, 0); /* for lines that were already read */
    }
}

static void on_writable(evutil_socket_t fd, short what UNUSED, void *argument) {
    Stream *stream = argument;
    ssize_t wrote = write(fd, buf_text(&stream->out) + stream->out_sent, stream_queued(stream));
    if (wrote < 0 && errno != EAGAIN && errno != EINTR) {
        stream->broken = true;
        stream->handler.broken(stream->handler.context);
        return;
    }
    stream->out_sent += (size_t)MAX(wrote, 0);
    stream->written += (size_t)MAX(wrote, 0);
    stream->write_due = stream_queued(stream) > 0;
    if (stream->write_due)
        event_add(stream->writable, NULL);
    else
        shed_sent(stream);
    if (wrote > 0 && stream->handler.wrote)
        stream->handler.wrote(stream->handler.context);
}

Buf *stream_output(Stream *stream) {
    if (!stream->write_due && !stream->broken)
        event_active(stream->writable, EV_WRITE, 0);
    stream->write_due = true;
    if (stream->out_sent > stream_queued(stream))
        shed_sent(stream);
    return &stream->out;
}

size_t stream_queued(const Stream *stream) {
    return stream->out.len - stream->out_sent;
}

bool stream_reader_gone(const Stream *stream) {
    struct pollfd out = {.fd = stream->out_fd};
    return poll(&out, 1, 0) > 0;
}

uint64_t stream_written(const Stream *stream) {
    return stream->written;
}

Stream *stream_new(int in, int out, StreamHandler handler) {
    Stream *stream = NEW(Stream);
    *stream = (Stream){.in_fd = in, .out_fd = out, .handler = handler};
    evutil_make_socket_nonblocking(in);
    evutil_make_socket_nonblocking(out);
    stream->readable = must(event_new(loop(), in, EV_READ | EV_PERSIST, on_readable, stream));
    stream->writable = must(event_new(loop(), out, EV_WRITE, on_writable, stream));
    stream->shrink = timer_new(on_shrink, stream);
    event_add(stream->readable, NULL);
    return stream;
}

void stream_free(Stream *stream) {
    if (!stream)
        return;
    stream->freed = true;
    if (stream->dispatching)
        return;
    if (stream->hurry)
        stream->hurry();
    event_free(stream->readable);
    event_free(stream->writable);
    timer_free(stream->shrink);
    if (stream->in_fd != stream->out_fd)
        close_fd(&stream->in_fd);
    close_fd(&stream->out_fd);
    buf_clear(&stream->in);
    buf_clear(&stream->out);
    free(stream->skipping);
    free(stream);
}
