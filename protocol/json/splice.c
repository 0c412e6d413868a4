#include "protocol/json/splice.h"

#include "protocol/json/skip.h"

static void put_escape(Buf *out, unsigned char byte) {
    static const char bytes[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    const char *known = byte ? strchr(bytes, byte) : NULL;
    if (known)
        buf_put(out, (Str){(char[]){'\\', letters[known - bytes]}, 2});
    else if (byte < ' ')
        buf_printf(out, "\\u%04x", byte);
    else
        buf_puts(out, "\xef\xbf\xbd");
}

/* With `surrogates` the text is from json_string(), where only a lone surrogate is not UTF-8. */
static void put_quoted(Buf *out, Str text, bool surrogates) {
    const char *at = text.len ? text.data : "", *end = at + text.len, *plain = at;
    buf_putc(out, '"');
    while ((at = json_skip_plain(at, end)) < end) {
        unsigned char byte = *at;
        uint32_t unused;
        size_t size = byte >= 0x80 ? utf8_decode((Str){at, (size_t)(end - at)}, &unused) : 0;
        if (size > 0) {
            at += size;
            continue;
        }
        buf_put(out, (Str){plain, (size_t)(at - plain)});
        if (surrogates && byte >= 0x80) {
            buf_printf(out, "\\ud%03x", (at[1] & 0x3f) << 6 | (at[2] & 0x3f));
            at += 2;
        } else {
            put_escape(out, byte);
        }
        plain = ++at;
    }
    buf_put(out, (Str){plain, (size_t)(at - plain)});
    buf_putc(out, '"');
}

/* These write in room that was reserved for all of their parts at once. */
static inline char *reserve(Buf *out, size_t more) {
    return out->data && more < out->cap - out->len ? out->data + out->len : buf_reserve(out, more);
}

static inline void finish_at(Buf *out, char *end) {
    out->len = (size_t)(end - out->data);
    *end = '\0';
}

static inline char *write_quoted(char *at, Str plain) {
    *at = '"';
    at = str_copy_to(at + 1, plain);
    *at = '"';
    return at + 1;
}

static inline bool comma_is_due(const Buf *out) {
    return out->len > 0 && out->data[out->len - 1] != '{' && out->data[out->len - 1] != '[';
}

void json_put_string(Buf *out, Str text) {
    if (text.len && json_skip_plain(text.data, text.data + text.len) < text.data + text.len)
        put_quoted(out, text, false);
    else
        finish_at(out, write_quoted(reserve(out, text.len + 2), text));
}

void json_put_comma(Buf *out) {
    if (comma_is_due(out))
        buf_putc(out, ',');
}

void json_put_key_and(Buf *out, Str key, Str json) {
    char *at = reserve(out, key.len + json.len + strlen(",\"\":"));
    if (comma_is_due(out))
        *at++ = ',';
    at = write_quoted(at, key);
    *at = ':';
    finish_at(out, str_copy_to(at + 1, json));
}

void json_add_spliced(Buf *out, Str members) {
    if (members.len == 0)
        return;
    json_put_comma(out);
    buf_put(out, members);
}

void json_add_list(Buf *out, const char *key, List list) {
    json_put_key(out, key);
    buf_putc(out, '[');
    LIST_EACH (item, list) {
        json_put_comma(out);
        json_put_string(out, str(item));
    }
    buf_putc(out, ']');
}

void json_add_member(Buf *out, const Json *key, const Json *value) {
    json_put_key_and(out, json_inside(json_raw(key)), json_raw(value));
}

void json_add_members(Buf *out, const Json *object, List except) {
    JSON_EACH_MEMBER (key, value, object)
        if (!json_string_in(key, except))
            json_add_member(out, key, value);
}

Str json_inside(Str object) {
    return object.len >= 2 ? (Str){object.data + 1, object.len - 2} : (Str){0};
}

void json_put_canonical(Buf *out, const Json *value) {
    if (value->type == JSON_OBJECT) {
        AUTO_FREE const Json **keys = json_sorted_keys(value);
        buf_putc(out, '{');
        for (size_t i = 0; i < value->count; i++) {
            json_put_comma(out);
            json_put_canonical(out, keys[i]);
            buf_putc(out, ':');
            json_put_canonical(out, keys[i] + 1);
        }
        buf_putc(out, '}');
    } else if (value->type == JSON_ARRAY) {
        buf_putc(out, '[');
        JSON_EACH (item, value) {
            json_put_comma(out);
            json_put_canonical(out, item);
        }
        buf_putc(out, ']');
    } else if (value->escaped) {
        SCOPED(Buf) scratch = {0};
        put_quoted(out, json_string(value, &scratch), true);
    } else {
        buf_put(out, json_raw(value));
    }
}

static void put_break(Buf *out, bool pretty, unsigned indent) {
    if (pretty)
        buf_printf(out, "\n%*s", (int)indent, "");
}

static void put_layout(Buf *out, const Json *value, bool pretty, unsigned indent) {
    if (value->type != JSON_OBJECT && value->type != JSON_ARRAY) {
        (pretty ? buf_put_visible : buf_put)(out, json_raw(value));
        return;
    }
    buf_putc(out, value->data[0]);
    for (const Json *child = json_first(value, value->type); child;
         child = json_after(value, child)) {
        json_put_comma(out);
        put_break(out, pretty, indent + 2);
        if (value->type == JSON_OBJECT) {
            put_layout(out, child++, pretty, 0);
            buf_puts(out, pretty ? ": " : ":");
        }
        put_layout(out, child, pretty, indent + 2);
    }
    put_break(out, pretty && value->count, indent);
    buf_putc(out, value->data[value->len - 1]);
}

void json_put_compact(Buf *out, const Json *value) {
    put_layout(out, value, false, 0);
}

void json_put_pretty(Buf *out, const Json *value, unsigned indent) {
    put_layout(out, value, true, indent);
}
