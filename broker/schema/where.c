#include "broker/schema/where.h"

#define MAX_TOKEN_BYTES 96
#define MAX_POINTER_BYTES 512

void where_quote(Buf *out, Str text, size_t max) {
    size_t start = out->len;
    Str head = str_head(text, max);
    buf_put_visible(out, head);
    Str kept = str_head((Str){buf_text(out) + start, out->len - start}, max);
    if (head.len == text.len && start + kept.len == out->len)
        return;
    buf_resize(out, start + kept.len);
    buf_puts(out, "...");
}

static void put_token(Buf *out, const Json *key) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) token = {0};
    Str name = json_string(key, &scratch);
    for (size_t i = 0; i < name.len && token.len <= MAX_TOKEN_BYTES; i++)
        if (name.data[i] == '~' || name.data[i] == '/')
            buf_puts(&token, name.data[i] == '~' ? "~0" : "~1");
        else
            buf_putc(&token, name.data[i]);
    where_quote(out, buf_str(&token), MAX_TOKEN_BYTES);
}

/* Appends the token of the child of `parent` that holds `node`, and returns that child. */
static const Json *put_step(Buf *out, const Json *parent, const Json *node) {
    JSON_EACH_MEMBER (key, value, parent) {
        if (node < value + value->span) {
            put_token(out, key);
            return value;
        }
    }
    const Json *item = parent + 1;
    size_t index = 0;
    for (; node >= item + item->span; item += item->span)
        index++;
    buf_put_number(out, index);
    return item;
}

void where_put(Buf *out, const Json *root, const Json *node) {
    SCOPED(Buf) pointer = {0};
    for (const Json *at = root; at < node; at = put_step(&pointer, at, node))
        buf_putc(&pointer, '/');
    buf_puts(out, pointer.len == 0                  ? "at the top level"
                  : pointer.len > MAX_POINTER_BYTES ? "at ..."
                                                    : "at ");
    buf_put(out, str_tail(buf_str(&pointer), MAX_POINTER_BYTES));
}

bool where_refuse(Error *error, const Json *root, const Json *node, const char *format, ...) {
    SCOPED(Buf) text = {0};
    SCOPED(Buf) cause = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&cause, format, args);
    va_end(args);
    where_put(&text, root, node);
    buf_puts(&text, ": ");
    where_quote(&text, buf_str(&cause), 400);
    return error_set(error, "%s", buf_text(&text));
}
