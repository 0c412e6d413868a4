#include "broker/schema/uri.h"

#include <ctype.h>

/* Each part keeps its delimiter, so an absent one is empty. */
typedef struct Uri {
    Str scheme, authority, path, query;
} Uri;

static size_t length_until(Str text, size_t from, const char *stops) {
    while (from < text.len && !(text.at[from] && strchr(stops, text.at[from])))
        from++;
    return from;
}

static Str take(Str *text, size_t count) {
    Str head = {text->at, count};
    *text = (Str){text->at + count, text->len - count};
    return head;
}

static Uri uri_split(Str text) {
    Uri uri;
    size_t colon = length_until(text, 0, ":/?");
    uri.scheme = take(&text, colon < text.len && text.at[colon] == ':' ? colon + 1 : 0);
    bool has_authority = text.len >= 2 && text.at[0] == '/' && text.at[1] == '/';
    uri.authority = take(&text, has_authority ? length_until(text, 2, "/?") : 0);
    uri.path = take(&text, length_until(text, 0, "?"));
    uri.query = text;
    return uri;
}

Str uri_take_fragment(Str *uri) {
    Str fragment = *uri;
    *uri = take(&fragment, length_until(fragment, 0, "#"));
    take(&fragment, fragment.len > 0);
    return fragment;
}

/* Adds the segments of `path` to the path that starts at `start`, acting on "." and "..". */
static void put_segments(Buf *out, size_t start, Str path) {
    while (path.len > 0) {
        size_t length = length_until(path, 0, "/");
        Str name = {path.at, length}, segment = take(&path, MIN(length + 1, path.len));
        if (str_equal(name, str(".."))) {
            size_t end = out->len;
            end -= end > start && !(end == start + 1 && out->at[start] == '/');
            while (end > start && out->at[end - 1] != '/')
                end--;
            buf_resize(out, end);
        } else if (!str_equal(name, str("."))) {
            buf_put(out, segment);
        }
    }
}

void uri_resolve(Buf *out, Str base, Str reference) {
    Uri from = uri_split(base), to = uri_split(reference);
    bool same_host = to.scheme.len == 0 && to.authority.len == 0;
    bool same_path = same_host && to.path.len == 0;
    buf_put(out, to.scheme.len ? to.scheme : from.scheme);
    buf_put(out, same_host ? from.authority : to.authority);

    size_t start = out->len;
    if (same_path) {
        buf_put(out, from.path);
    } else if (same_host && to.path.at[0] != '/') {
        Str folder = from.authority.len && !from.path.len ? str("/") : from.path;
        while (folder.len > 0 && folder.at[folder.len - 1] != '/')
            folder.len--;
        buf_put(out, folder);
    }
    put_segments(out, start, to.path);
    buf_put(out, same_path && to.query.len == 0 ? from.query : to.query);
}

void uri_decode(Buf *out, Str text) {
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.at[i];
        if (byte == '%' && i + 2 < text.len && isxdigit((unsigned char)text.at[i + 1]) &&
            isxdigit((unsigned char)text.at[i + 2])) {
            byte = (char)strtol((char[]){text.at[i + 1], text.at[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        buf_putc(out, byte);
    }
}
