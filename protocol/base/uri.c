#include "protocol/base/uri.h"

#include <ctype.h>
#include <strings.h>

/* Removes from `text` all that comes before the first of `stops`, and returns that. */
static Str take_until(Str *text, const char *stops) {
    Str head = {text->data, 0};
    while (head.len < text->len && !(head.data[head.len] && strchr(stops, head.data[head.len])))
        head.len++;
    *text = (Str){text->data + head.len, text->len - head.len};
    return head;
}

static bool take_prefix(Str *text, const char *prefix) {
    size_t len = strlen(prefix);
    if (text->len < len || memcmp(text->data, prefix, len) != 0)
        return false;
    *text = (Str){text->data + len, text->len - len};
    return true;
}

Uri uri_split(Str text) {
    Uri uri = {0};
    Str rest = text = text.data ? text : str("");
    Str scheme = take_until(&rest, ":/?#");
    if (take_prefix(&rest, ":"))
        uri.scheme = scheme;
    else
        rest = text;
    if (take_prefix(&rest, "//")) {
        Str host = uri.authority = take_until(&rest, "/?#");
        const char *sign = memrchr(host.data, '@', host.len);
        if (sign) {
            uri.login = (Str){host.data, (size_t)(sign - host.data)};
            host = (Str){sign + 1, host.len - uri.login.len - 1};
        }
        uri.host_port = host;
    }
    uri.path = take_until(&rest, "?#");
    if (take_prefix(&rest, "?"))
        uri.query = take_until(&rest, "#");
    if (take_prefix(&rest, "#"))
        uri.fragment = rest;
    return uri;
}
