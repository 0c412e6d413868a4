/* Decoding a URI, and spelling it in one way. */
#include "protocol/base/uri.h"

#include <ctype.h>
#include <strings.h>

bool percent_decode(Buf *out, Str text) {
    bool well_formed = true;
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.data[i];
        if (byte == '%' && i + 2 < text.len && isxdigit((unsigned char)text.data[i + 1]) &&
            isxdigit((unsigned char)text.data[i + 2])) {
            byte = (char)strtol((char[]){text.data[i + 1], text.data[i + 2], '\0'}, NULL, 16);
            i += 2;
        } else if (byte == '%') {
            well_formed = false;
        }
        buf_putc(out, byte);
    }
    return well_formed;
}

static void put_lower(Buf *out, Str text) {
    size_t start = out->len;
    percent_decode(out, text);
    for (size_t i = start; i < out->len; i++)
        out->data[i] = (char)tolower((unsigned char)out->data[i]);
}

static void put_host_port(Buf *out, Str scheme, Str host_port) {
    const char *colon = memrchr(host_port.data, ':', host_port.len);
    Str host = {host_port.data, colon ? (size_t)(colon - host_port.data) : host_port.len};
    Str port = {host.data + host.len, host_port.len - host.len};
    const char *usual = scheme.len == 4 && strncasecmp(scheme.data, "http", 4) == 0    ? ":80"
                        : scheme.len == 5 && strncasecmp(scheme.data, "https", 5) == 0 ? ":443"
                                                                                       : ":";
    host.len -= host.len > 1 && host.data[host.len - 1] == '.';
    put_lower(out, host);
    if (port.len > 1 && !str_equal(port, str(usual)))
        put_lower(out, port);
}

bool uri_put_normalized(Buf *out, Str text) {
    const Uri uri = uri_split(text);
    if (!is_http_token(uri.scheme))
        return false;
    /* Without an authority, "Note: ..." is as likely as a URI, so its capitals stay. */
    if (uri.authority.data) {
        put_lower(out, uri.scheme);
        buf_puts(out, "://");
        put_host_port(out, uri.scheme, uri.host_port);
    } else {
        buf_put(out, (Str){text.data, uri.scheme.len + 1});
    }
    percent_decode(out, (Str){uri.path.data, (size_t)(text.data + text.len - uri.path.data)});
    return true;
}
