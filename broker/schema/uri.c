#include "broker/schema/uri.h"

#include "protocol/base/uri.h"

Str uri_take_fragment(Str *uri) {
    const Str fragment = uri_split(*uri).fragment;
    if (!fragment.data)
        return str("");
    uri->len -= fragment.len + 1;
    return fragment;
}

/* Adds the segments of `path` to the path that starts at `start`, acting on "." and "..". */
static void put_segments(Buf *out, size_t start, Str path) {
    while (path.len > 0) {
        const char *slash = memchr(path.data, '/', path.len);
        Str name = {path.data, slash ? (size_t)(slash - path.data) : path.len};
        Str segment = {path.data, name.len + (slash != NULL)};
        path = (Str){path.data + segment.len, path.len - segment.len};
        if (str_equal(name, str(".."))) {
            size_t end = out->len;
            end -= end > start && !(end == start + 1 && out->data[start] == '/');
            while (end > start && out->data[end - 1] != '/')
                end--;
            buf_resize(out, end);
        } else if (!str_equal(name, str("."))) {
            buf_put(out, segment);
        }
    }
}

/* Adds a part between its delimiters, unless it is absent. */
static void put_part(Buf *out, const char *before, Str part, const char *after) {
    if (!part.data)
        return;
    buf_puts(out, before);
    buf_put(out, part);
    buf_puts(out, after);
}

void uri_resolve(Buf *out, Str base, Str reference) {
    Uri from = uri_split(base), to = uri_split(reference);
    bool same_host = !to.scheme.data && !to.authority.data;
    bool same_path = same_host && to.path.len == 0;
    put_part(out, "", to.scheme.data ? to.scheme : from.scheme, ":");
    put_part(out, "//", same_host ? from.authority : to.authority, "");

    size_t start = out->len;
    if (same_path) {
        buf_put(out, from.path);
    } else if (same_host && to.path.data[0] != '/') {
        Str folder = from.authority.data && !from.path.len ? str("/") : from.path;
        while (folder.len > 0 && folder.data[folder.len - 1] != '/')
            folder.len--;
        buf_put(out, folder);
    }
    put_segments(out, start, to.path);
    put_part(out, "?", same_path && !to.query.data ? from.query : to.query, "");
}
