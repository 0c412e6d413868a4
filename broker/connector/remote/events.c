#include "broker/connector/remote/events.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_ID_BYTES (4 * KIB)
#define MAX_RETRY_DIGITS 9
#define FIELD_NAME_BYTES 16

static void replace(Buf *buf, Str text) {
    buf_clear(buf);
    buf_put(buf, text);
}

static void take_field(Events *events, Str line) {
    const char *colon = memchr(line.data, ':', line.len);
    Str name = {line.data, colon ? (size_t)(colon - line.data) : line.len};
    size_t skip = colon ? name.len + 1 + (colon[1] == ' ') : line.len;
    Str value = {line.data + skip, line.len - skip};
    if (str_equal(name, str("data"))) {
        buf_put(&events->data, value);
        buf_putc(&events->data, '\n');
    } else if (str_equal(name, str("event"))) {
        replace(&events->type, str_head(value, MAX_ID_BYTES));
    } else if (str_equal(name, str("id")) && value.len <= MAX_ID_BYTES &&
               strlen(value.data) == value.len) {
        replace(&events->pending_id, value);
        events->has_id = true;
    } else if (str_equal(name, str("retry")) && value.len && value.len <= MAX_RETRY_DIGITS &&
               strspn(value.data, "0123456789") == value.len) {
        events->retry_ms = strtoul(value.data, NULL, 10);
    }
}

/* True if the line ends an event that is still to be handed over. */
static bool take_line(Events *events) {
    SCOPED(Buf) line = events->line;
    bool skipped = events->skipping_line;
    events->line = (Buf){0};
    events->skipping_line = false;
    if (!events->started && starts_with(buf_text(&line), BYTE_ORDER_MARK))
        buf_consume(&line, strlen(BYTE_ORDER_MARK));
    events->started = true;
    /* Half an id would resume the stream at the wrong place. Only data is of use when cut. */
    if (line.len && (!events->oversize || starts_with(line.data, "data:")))
        take_field(events, buf_str(&line));
    if (line.len || skipped)
        return false;
    if (events->has_id)
        replace(&events->id, buf_str(&events->pending_id));
    if (events->data.len)
        buf_resize(&events->data, events->data.len - 1);
    bool handed_over = events->oversize;
    events->has_id = events->oversize = false;
    return !handed_over;
}

bool events_next(Events *events, Str *bytes, size_t max) {
    if (events->whole) {
        buf_clear(&events->type);
        buf_clear(&events->data);
    }
    for (events->whole = false; bytes->len && !events->whole;) {
        size_t len = 0;
        while (len < bytes->len && bytes->data[len] != '\n' && bytes->data[len] != '\r')
            len++;
        bool ends = len < bytes->len;
        bool second_half = events->after_return && len == 0 && bytes->data[0] == '\n';
        events->after_return = ends && bytes->data[len] == '\r';
        if (events->oversize)
            events->skipping_line |= len > 0;
        else
            buf_put(&events->line, (Str){bytes->data, len});
        if (!events->oversize && events->data.len + events->line.len > max + FIELD_NAME_BYTES) {
            events->oversize = true;
            take_line(events);
            events->skipping_line = events->whole = true;
            ends = false;
        } else if (ends && !second_half) {
            events->whole = take_line(events);
        }
        *bytes = (Str){bytes->data + len + ends, bytes->len - len - ends};
    }
    return events->whole;
}

void events_restart(Events *events) {
    buf_clear(&events->line);
    buf_clear(&events->type);
    buf_clear(&events->data);
    buf_clear(&events->pending_id);
    *events = (Events){.id = events->id, .retry_ms = events->retry_ms};
}

void events_clear(Events *events) {
    events_restart(events);
    buf_clear(&events->id);
}
