#include "protocol/base/text.h"

#include <assert.h>
#include <stdio.h>
#include <strings.h>

int str_compare(Str a, Str b) {
    size_t common = MIN(a.len, b.len);
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

char *str_dup(Str s) {
    char *copy = must(malloc(s.len + 1));
    *str_copy_to(copy, s) = '\0';
    return copy;
}

static bool is_continuation(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

Str str_head(Str s, size_t max) {
    if (s.len <= max)
        return s;
    for (int back = 0; back < 3 && max > 0 && is_continuation(s.data[max]); back++)
        max--;
    return (Str){s.data, max};
}

Str str_tail(Str s, size_t max) {
    if (s.len <= max)
        return s;
    for (int on = 0; on < 3 && max > 0 && is_continuation(s.data[s.len - max]); on++)
        max--;
    return (Str){s.data + s.len - max, max};
}

bool is_http_token(Str s) {
    for (size_t i = 0; i < s.len; i++)
        if (s.data[i] <= ' ' || s.data[i] > '~' || strchr("\"(),/:;<=>?@[\\]{}", s.data[i]))
            return false;
    return s.len > 0;
}

bool has_http_scheme(const char *text) {
    return strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0;
}

bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

size_t utf8_decode(Str s, uint32_t *code_point) {
    static const uint32_t min[] = {0, 0, 0x80, 0x800, 0x10000};
    if (s.len == 0)
        return 0;
    unsigned char lead = s.data[0];
    if (lead < 0x80) {
        *code_point = lead;
        return 1;
    }
    size_t size = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
    if (size == 0 || size > s.len)
        return 0;
    uint32_t value = lead & (0x7f >> size);
    for (size_t i = 1; i < size; i++) {
        if (!is_continuation(s.data[i]))
            return 0;
        value = value << 6 | (s.data[i] & 0x3f);
    }
    if (value < min[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return size;
}

size_t utf8_finished_bytes(Str s) {
    for (size_t back = 1; back <= MIN(s.len, 3); back++) {
        unsigned char byte = (unsigned char)s.data[s.len - back];
        if (byte >= 0xc0)
            return back < (byte >= 0xf0 ? 4U : byte >= 0xe0 ? 3U : 2U) ? s.len - back : s.len;
    }
    return s.len;
}

size_t utf8_encode(uint32_t code_point, char out[4]) {
    size_t size = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(size == 1 ? code_point : (0xf00 >> size) | code_point);
    return size;
}

static bool has_room(const Buf *buf, size_t more) {
    return more < buf->cap - buf->len;
}

__attribute__((noinline)) static void grow(Buf *buf, size_t more) {
    size_t needed = buf->len + more + 1;
    assert(needed > more);
    /* Room that is never touched still counts against a limit on memory. */
    size_t growth = buf->cap < 64 * MIB ? buf->cap : buf->cap / 4;
    buf->cap = MAX(MAX(needed, buf->cap + growth), 128);
    buf->data = xrealloc(buf->data, buf->cap, 1);
    buf->data[buf->len] = '\0';
}

char *buf_reserve(Buf *buf, size_t more) {
    if (!buf->data || !has_room(buf, more))
        grow(buf, more);
    return buf->data + buf->len;
}

void buf_resize(Buf *buf, size_t len) {
    assert(len == 0 || len < buf->cap);
    buf->len = len;
    if (buf->data)
        buf->data[len] = '\0';
}

void buf_put(Buf *buf, Str bytes) {
    char *end = buf_reserve(buf, bytes.len);
    buf->len += bytes.len;
    end[bytes.len] = '\0';
    str_copy_to(end, bytes);
}

void buf_putc(Buf *buf, char byte) {
    char *end = buf_reserve(buf, 1);
    buf->len++;
    end[0] = byte;
    end[1] = '\0';
}

void buf_put_number(Buf *buf, uint64_t number) {
    char digits[20];
    size_t start = sizeof(digits);
    do
        digits[--start] = (char)('0' + number % 10);
    while (number /= 10);
    buf_put(buf, (Str){digits + start, sizeof(digits) - start});
}

void buf_vprintf(Buf *buf, const char *format, va_list args) {
    char *text;
    int length = vasprintf(&text, format, args);
    buf_put(buf, (Str){must(length < 0 ? NULL : text), (size_t)length});
    free(text);
}

void buf_printf(Buf *buf, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buf_vprintf(buf, format, args);
    va_end(args);
}

static bool is_unseen(uint32_t c) {
    static const uint32_t ranges[][2] = {
        {0x0, 0x1f},        {0x7f, 0x9f},       {0xad, 0xad},       {0x34f, 0x34f},
        {0x61c, 0x61c},     {0x115f, 0x1160},   {0x17b4, 0x17b5},   {0x180b, 0x180f},
        {0x200b, 0x200f},   {0x2028, 0x202e},   {0x2060, 0x206f},   {0x3164, 0x3164},
        {0xfe00, 0xfe0e},   {0xfeff, 0xfeff},   {0xffa0, 0xffa0},   {0xfff0, 0xfffb},
        {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff},
    };
    for (size_t i = 0; i < COUNT(ranges) && c >= ranges[i][0]; i++)
        if (c <= ranges[i][1])
            return true;
    return false;
}

void buf_put_visible(Buf *buf, Str text) {
    for (size_t at = 0; at < text.len;) {
        size_t plain = at;
        while (at < text.len && text.data[at] >= ' ' && text.data[at] <= '~')
            at++;
        buf_put(buf, (Str){text.data + plain, at - plain});
        if (at == text.len)
            break;
        uint32_t c = 0;
        size_t size = utf8_decode((Str){text.data + at, text.len - at}, &c);
        if (size == 0)
            buf_printf(buf, "\\x%02x", (unsigned char)text.data[at]);
        else if (c == '\n' || c == '\t' || c == '\r')
            buf_puts(buf, c == '\n' ? "\\n" : c == '\t' ? "\\t" : "\\r");
        else if (is_unseen(c))
            buf_printf(buf, "\\u{%x}", c);
        else
            buf_put(buf, (Str){text.data + at, size});
        at += MAX(size, 1);
    }
}

bool is_visible(const char *text) {
    SCOPED(Buf) visible = {0};
    buf_put_visible(&visible, str(text));
    return streq(text, buf_text(&visible));
}

void buf_put_shell_word(Buf *out, const char *word) {
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_@%+=:,./-";
    if (word[0] && !word[strspn(word, plain)]) {
        buf_puts(out, word);
        return;
    }
    buf_putc(out, '\'');
    for (; *word; word++)
        buf_put(out, *word == '\'' ? str("'\\''") : (Str){word, 1});
    buf_putc(out, '\'');
}

void buf_consume(Buf *buf, size_t count) {
    assert(count <= buf->len);
    if (count == 0)
        return;
    memmove(buf->data, buf->data + count, buf->len - count);
    buf_resize(buf, buf->len - count);
}

Str buf_str(const Buf *buf) {
    return (Str){buf_text(buf), buf->len};
}

const char *buf_text(const Buf *buf) {
    return buf->data ? buf->data : "";
}

char *buf_take(Buf *buf) {
    char *text = buf->data ? buf->data : xstrdup("");
    *buf = (Buf){0};
    return text;
}

size_t list_count(List list) {
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

bool list_has(List list, const char *text) {
    LIST_EACH (item, list)
        if (streq(item, text))
            return true;
    return false;
}

const char *list_value(List environment, const char *name) {
    size_t length = strlen(name);
    LIST_EACH (item, environment)
        if (strncmp(item, name, length) == 0 && item[length] == '=')
            return item + length + 1;
    return NULL;
}

void strings_clear(Strings *strings) {
    VEC_EACH (text, strings)
        free(*text);
    vec_clear(strings);
}

void strings_add_owned(Strings *strings, char *text) {
    vec_push(strings, text);
    vec_push(strings, NULL); /* the terminator of strings_list(), not counted */
    strings->count--;
}

void strings_add(Strings *strings, const char *text) {
    strings_add_owned(strings, xstrdup(text));
}

void strings_add_all(Strings *strings, List list) {
    LIST_EACH (item, list)
        strings_add(strings, item);
}

void strings_add_once(Strings *strings, const char *text) {
    if (!list_has(strings_list(strings), text))
        strings_add(strings, text);
}

List strings_list(const Strings *strings) {
    return (List)strings->data;
}

bool path_within(const char *path, const char *folder) {
    if (streq(folder, "/"))
        folder++;
    for (; *folder; path++, folder++) /* most differ within a few bytes */
        if (*path != *folder)
            return false;
    return *path == '/' || *path == '\0';
}

bool path_is_in_home(const char *path) {
    return streq(path, "~") || starts_with(path, "~/");
}

char *path_with_home(const char *path, const char *home) {
    return path_is_in_home(path) ? xprintf("%s%s", home, path + 1) : xstrdup(path);
}

char *path_join(const char *folder, const char *path) {
    if (path[0] == '/')
        return xstrdup(path);
    char *joined = xrealloc(NULL, strlen(folder) + strlen(path) + 2, 1);
    char *slash = streq(folder, "/") ? joined : stpcpy(joined, folder);
    *slash = '/';
    stpcpy(slash + 1, path);
    return joined;
}

char *path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash && slash > path ? str_dup((Str){path, (size_t)(slash - path)}) : xstrdup("/");
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_ends_with(const char *path, const char *ending) {
    size_t length = strlen(path), wanted = strlen(ending);
    return length >= wanted && streq(path + length - wanted, ending);
}

bool path_within_any(const char *path, List folders) {
    LIST_EACH (folder, folders)
        if (path_within(path, folder))
            return true;
    return false;
}
