/* Writing JSON with its secrets replaced, and its long parts cut. */
#include "protocol/base/digest.h"
#include "protocol/json/splice.h"
#include "protocol/redact/redact_parts.h"

#define SPARE_MEMBER_BYTES (5 * KIB)
#define KEPT_KEY_BYTES 256

typedef struct RedactWriter {
    const Redactor *redactor;
    Buf *out;
    const Json *root;
    size_t string_bytes, full_at, spare_until;
    bool to_read, unhashed;
    Buf unescaped, changed;
} RedactWriter;

static size_t room_left(const RedactWriter *writer) {
    return writer->full_at - MIN(writer->out->len, writer->full_at);
}

static void put_cut_note(const RedactWriter *writer, Buf *out, Str whole) {
    if (writer->unhashed)
        buf_puts(out, "[cut]");
    else
        buf_printf(out, "[cut: %zu bytes, sha256 %s]", whole.len, digest_of(whole).hex);
}

/* False if the text can stay as it is. Otherwise `changed` holds what to write in its place. */
static bool change_text(RedactWriter *writer, Str text, size_t max) {
    Marks marks = writer->to_read ? (Marks){text, str_head(text, max).len, NULL}
                                  : marks_find(writer->redactor, text, max);
    AUTO_FREE char *found = marks.secret;
    if (!found && marks.max == text.len && !writer->to_read)
        return false;
    buf_resize(&writer->changed, 0);
    marks_put(&writer->changed, &marks);
    if (marks.max < text.len)
        put_cut_note(writer, &writer->changed, text);
    return true;
}

static void write_scalar(RedactWriter *writer, const Json *value) {
    size_t max = MIN(MIN(writer->string_bytes, room_left(writer)), value->len);
    size_t needed = writer->unhashed ? max + redact_reach(writer->redactor) : SIZE_MAX;
    Str text = value->type == JSON_STRING ? json_string_start(value, needed, &writer->unescaped)
                                          : json_raw(value);
    if (writer->to_read && value->type != JSON_STRING)
        buf_put(writer->out, text);
    else if (change_text(writer, text, max))
        json_put_string(writer->out, buf_str(&writer->changed));
    else
        buf_put(writer->out, json_raw(value));
}

static bool ends_in_place(Str key) {
    size_t at = key.len;
    while (at > 0 && key.data[at - 1] >= '0' && key.data[at - 1] <= '9')
        at--;
    return at < key.len && at >= 2 && key.data[at - 1] == '#' && key.data[at - 2] == ' ';
}

/* A key that already ends like a changed one gets its place too, or it could equal one. */
static void write_key(RedactWriter *writer, const Json *key, size_t place) {
    Str text = json_string(key, &writer->unescaped);
    if (writer->to_read) {
        json_put_string(writer->out, text);
        return;
    }
    size_t max = MAX(MIN(writer->string_bytes, room_left(writer)), KEPT_KEY_BYTES);
    if (!change_text(writer, text, max)) {
        if (!ends_in_place(text)) {
            buf_put(writer->out, json_raw(key));
            return;
        }
        buf_resize(&writer->changed, 0);
        buf_put(&writer->changed, text);
    }
    buf_printf(&writer->changed, " #%zu", place);
    json_put_string(writer->out, buf_str(&writer->changed));
}

static void write_rest(RedactWriter *writer, const Json *parent, const Json *first, size_t place) {
    if (parent->type == JSON_OBJECT)
        buf_printf(writer->out, "\"[cut] #%zu\":", place);
    buf_putc(writer->out, '"');
    put_cut_note(writer, writer->out,
                 (Str){first->data, (size_t)(parent->data + parent->len - 1 - first->data)});
    buf_putc(writer->out, '"');
}

static void write_value(RedactWriter *writer, const Json *value, bool secret);

static void write_children(RedactWriter *writer, const Json *parent, bool secret) {
    const Json *before = NULL;
    size_t place = 1;
    buf_putc(writer->out, parent->data[0]);
    for (const Json *child = json_first(parent, parent->type); child;
         before = child, child = json_after(parent, child), place++) {
        json_put_comma(writer->out);
        if (parent == writer->root && parent->type == JSON_OBJECT)
            writer->full_at = MAX(writer->full_at,
                                  MIN(writer->out->len + SPARE_MEMBER_BYTES, writer->spare_until));
        if (room_left(writer) == 0) {
            write_rest(writer, parent, child, place);
            break;
        }
        if (parent->type == JSON_ARRAY) {
            write_value(writer, child, secret || follows_secret_flag(before, child));
            continue;
        }
        const Json *key = child++;
        write_key(writer, key, place);
        buf_putc(writer->out, ':');
        write_value(writer, child, secret || member_is_secret(parent, key));
    }
    buf_putc(writer->out, parent->data[parent->len - 1]);
}

static void write_value(RedactWriter *writer, const Json *value, bool secret) {
    if (value->type == JSON_OBJECT || value->type == JSON_ARRAY)
        write_children(writer, value, secret);
    else if (value->type == JSON_BOOL || value->type == JSON_NULL)
        buf_put(writer->out, json_raw(value));
    else if (secret && !writer->to_read)
        buf_puts(writer->out, "\"" REDACTED "\"");
    else
        write_scalar(writer, value);
}

void redact_json(const Redactor *redactor, Buf *out, const Json *value, RedactLimits limits) {
    RedactWriter writer = {
        .redactor = redactor,
        .out = out,
        .root = value,
        .spare_until = out->len + limits.total_bytes + limits.spare_bytes,
        .string_bytes = limits.string_bytes ? limits.string_bytes : SIZE_MAX,
        .full_at = limits.total_bytes ? out->len + limits.total_bytes : SIZE_MAX,
        .to_read = limits.to_read,
        .unhashed = limits.unhashed,
    };
    if (value)
        write_value(&writer, value, false);
    else
        buf_puts(out, "null");
    buf_clear(&writer.unescaped);
    buf_clear(&writer.changed);
}
