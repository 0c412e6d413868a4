/* Borrowed slices, growing buffers and lists of strings. */
#pragma once

#include "protocol/base/base.h"

/* Bytes that someone else owns. They may hold NULs, and need not end in one. */
typedef struct Str {
    const char *data;
    size_t len;
} Str;

/* For printf's "%.*s". */
#define STR_FORMAT(s) (int)(s).len, (s).data ? (s).data : ""

static inline UNUSED Str str(const char *text) {
    return (Str){text, text ? strlen(text) : 0};
}
static inline UNUSED bool streq(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}
static inline UNUSED bool str_equal(Str a, Str b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}
int str_compare(Str a, Str b);
/* Like mempcpy(). Most pieces of a message are so short that the call would be most of the work. */
static inline UNUSED char *str_copy_to(char *out, Str s) {
    if (s.len > 16) {
        memcpy(out, s.data, s.len);
    } else if (s.len >= 8) {
        memcpy(out, s.data, 8);
        memcpy(out + s.len - 8, s.data + s.len - 8, 8);
    } else if (s.len >= 4) {
        memcpy(out, s.data, 4);
        memcpy(out + s.len - 4, s.data + s.len - 4, 4);
    } else if (s.len > 0) {
        out[0] = s.data[0];
        out[s.len / 2] = s.data[s.len / 2];
        out[s.len - 1] = s.data[s.len - 1];
    }
    return out + s.len;
}
/* A NUL-terminated copy. */
char *str_dup(Str s);
/* At most `max` bytes from the start or the end, never cut inside a UTF-8 character. */
Str str_head(Str s, size_t max);
Str str_tail(Str s, size_t max);
bool starts_with(const char *text, const char *prefix);
/* Whether it can be the name of an HTTP header. */
bool is_http_token(Str s);
/* Whether it starts with http:// or https://, in any case. */
bool has_http_scheme(const char *text);

/* The length of the valid UTF-8 character that `s` starts with, or 0. */
size_t utf8_decode(Str s, uint32_t *code_point);
/* Its length without a last character of which bytes are still to come. */
size_t utf8_finished_bytes(Str s);
size_t utf8_encode(uint32_t code_point, char out[4]);

/* A zeroed Buf is empty. Once anything was added, a NUL follows the bytes. */
typedef struct Buf {
    char *data;
    size_t len, cap;
} Buf;

static inline UNUSED void buf_clear(Buf *buf) {
    if (buf->data) /* most scratch buffers are never used, and then the compiler drops them */
        free(buf->data);
    *buf = (Buf){0};
}
DEFINE_SCOPED(Buf, buf_clear)
/* Makes room for `more` bytes and returns where they go; buf_resize() then counts them. */
char *buf_reserve(Buf *buf, size_t more);
void buf_resize(Buf *buf, size_t len);
void buf_put(Buf *buf, Str bytes);
void buf_putc(Buf *buf, char byte);
static inline UNUSED void buf_puts(Buf *buf, const char *text) {
    buf_put(buf, str(text));
}
void buf_put_number(Buf *buf, uint64_t number);
void buf_printf(Buf *buf, const char *format, ...) PRINTF(2, 3);
void buf_vprintf(Buf *buf, const char *format, va_list args) PRINTF(2, 0);
/* Adds text for a terminal or log: control, invisible and direction-changing characters, and
 * invalid UTF-8, become escapes such as \n, \u{202e} and \xff. */
void buf_put_visible(Buf *buf, Str text);
/* Whether buf_put_visible() would leave it as it is. */
bool is_visible(const char *text);
/* Adds a word so that a shell reads it back as that one word. */
void buf_put_shell_word(Buf *out, const char *word);
/* Removes the first `count` bytes. */
void buf_consume(Buf *buf, size_t count);
Str buf_str(const Buf *buf);
const char *buf_text(const Buf *buf);
/* Hands the bytes to the caller as a C string, and leaves the buffer empty. */
char *buf_take(Buf *buf);

/* A NULL-terminated array of borrowed strings. NULL itself is the empty list. */
typedef const char *const *List;
#define LIST(...) ((List)(const char *[]){__VA_ARGS__, NULL})
#define LIST_EACH(item, list)                                                                      \
    for (const char *const *item##_at = (list), *item; item##_at && (item = *item##_at);           \
         item##_at++)
size_t list_count(List list);
bool list_has(List list, const char *text);
/* The value of NAME in a list of NAME=VALUE, or NULL. */
const char *list_value(List environment, const char *name);

/* Owned strings. A zeroed one is empty. */
typedef VEC(char *) Strings;
void strings_clear(Strings *strings);
DEFINE_SCOPED(Strings, strings_clear)
void strings_add(Strings *strings, const char *text);
void strings_add_owned(Strings *strings, char *text);
void strings_add_all(Strings *strings, List list);
/* Adds it unless it is there. For short lists. */
void strings_add_once(Strings *strings, const char *text);
List strings_list(const Strings *strings);

/* Whether `path` is `folder` or lies below it. Both are absolute and free of "." and "..". */
bool path_within(const char *path, const char *folder);
/* Whether it is "~" or starts with "~/". */
bool path_is_in_home(const char *path);
/* A copy, with `home` in place of such a start. */
char *path_with_home(const char *path, const char *home);
/* `path` in `folder`, or `path` itself if it is absolute. */
char *path_join(const char *folder, const char *path);
/* The parent of "/" is "/". */
char *path_parent(const char *path);
const char *path_name(const char *path);
bool path_ends_with(const char *path, const char *ending);
/* Whether `path` is or lies below one of `folders`. */
bool path_within_any(const char *path, List folders);
