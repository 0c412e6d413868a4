#include "broker/connector/egress/proxy_request.h"

#include "protocol/config/egress.h"

#include <ctype.h>
#include <strings.h>

#define MAX_LENGTH_DIGITS 18

static const List for_this_hop =
    LIST("Host", "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization");

/* Takes what comes before the separator off `text`, or all of it if there is none. */
static Str take_until(Str *text, const char *separator) {
    const char *end =
        text->len ? memmem(text->data, text->len, separator, strlen(separator)) : NULL;
    const Str taken = {text->data, end ? (size_t)(end - text->data) : text->len};
    const size_t used = taken.len + (end ? strlen(separator) : 0);
    *text = (Str){text->data + used, text->len - used};
    return taken;
}

static bool is_named(Str name, const char *header) {
    return name.len == strcspn(header, ":") && strncasecmp(name.data, header, name.len) == 0;
}

static bool is_among(Str name, List headers) {
    LIST_EACH (header, headers)
        if (is_named(name, header))
            return true;
    return false;
}

static bool parse_length(Str value, uint64_t *length) {
    while (value.len && isblank((unsigned char)value.data[0]))
        value = (Str){value.data + 1, value.len - 1};
    while (value.len && isblank((unsigned char)value.data[value.len - 1]))
        value.len--;
    if (value.len == 0 || value.len > MAX_LENGTH_DIGITS)
        return false;
    for (size_t i = 0; i < value.len; i++) {
        if (!isdigit((unsigned char)value.data[i]))
            return false;
        *length = *length * 10 + (uint64_t)(value.data[i] - '0');
    }
    return true;
}

static bool parse_headers(ProxyRequest *request, Error *error) {
    bool framed = false;
    for (Str rest = request->headers; rest.len;) {
        const Str line = take_until(&rest, "\r\n");
        Str value = line;
        const Str name = take_until(&value, ":");
        if (name.len == line.len || !is_http_token(name))
            return error_set(error, "a header is malformed");
        request->upgrade |= is_named(name, "Upgrade");
        if (!is_among(name, LIST("Content-Length", "Transfer-Encoding")))
            continue;
        if (framed)
            return error_set(error, "its length is given twice");
        framed = true;
        if (is_named(name, "Transfer-Encoding"))
            request->body_bytes = BODY_UNTIL_CLOSE;
        else if (!parse_length(value, &request->body_bytes))
            return error_set(error, "its Content-Length is not a number");
    }
    if (request->upgrade)
        request->body_bytes = BODY_UNTIL_CLOSE;
    return true;
}

static RequestForm parse_target(ProxyRequest *request, Str target, Error *error) {
    if (str_equal(request->method, str("CONNECT"))) {
        request->body_bytes = BODY_UNTIL_CLOSE;
        if (host_parse(&request->url.host, target) && request->url.host.port)
            return REQUEST_CONNECT;
    } else if (target.len && target.data[0] == '/') {
        request->url.rest = target;
        return REQUEST_PATH;
    } else if (url_split(&request->url, target) && !request->url.login.len) {
        return REQUEST_ABSOLUTE;
    }
    error_set(error, "its target is not a valid host or URL");
    return REQUEST_BAD;
}

/* Sets `head_bytes` if the head is all there. What is sent on must end its lines where we did. */
static bool find_head(ProxyRequest *request, Str bytes, Error *error) {
    for (size_t i = 0; i < bytes.len && !request->head_bytes; i++) {
        const unsigned char byte = (unsigned char)bytes.data[i];
        if (i == MAX_HEAD_BYTES)
            return error_set(error, "its head is longer than %zu bytes", MAX_HEAD_BYTES);
        if ((byte == '\n') != (i > 0 && bytes.data[i - 1] == '\r') ||
            (iscntrl(byte) && byte != '\r' && byte != '\n' && byte != '\t'))
            return error_set(error, "it is not HTTP");
        if (byte == '\n' && i >= 3 && bytes.data[i - 2] == '\n')
            request->head_bytes = i + 1;
    }
    return true;
}

RequestForm request_parse(ProxyRequest *request, Str bytes, Error *error) {
    *request = (ProxyRequest){0};
    if (!find_head(request, bytes, error))
        return REQUEST_BAD;
    if (!request->head_bytes)
        return REQUEST_INCOMPLETE;
    request->headers = (Str){bytes.data, request->head_bytes - strlen("\r\n")};
    request->version = take_until(&request->headers, "\r\n");
    request->method = take_until(&request->version, " ");
    const Str target = take_until(&request->version, " ");
    if (!is_http_token(request->method) || memchr(target.data, '\t', target.len) ||
        !(str_equal(request->version, str("HTTP/1.1")) ||
          str_equal(request->version, str("HTTP/1.0")))) {
        error_set(error, "it is not HTTP/1");
        return REQUEST_BAD;
    }
    return parse_headers(request, error) ? parse_target(request, target, error) : REQUEST_BAD;
}

void request_put(Buf *out, const ProxyRequest *request, const Rewrite *rewrite) {
    buf_printf(out, "%.*s %.*s %.*s\r\nHost: %.*s\r\nConnection: %s\r\n",
               STR_FORMAT(request->method), STR_FORMAT(rewrite->target),
               STR_FORMAT(request->version), STR_FORMAT(rewrite->host),
               request->upgrade ? "Upgrade" : "close");
    for (Str rest = request->headers; rest.len;) {
        const Str line = take_until(&rest, "\r\n");
        Str value = line;
        const Str name = take_until(&value, ":");
        const bool has_dummy = is_among(name, LIST("Authorization", "X-Api-Key", "Api-Key")) &&
                               memmem(value.data, value.len, DUMMY_KEY, strlen(DUMMY_KEY));
        if (!is_among(name, for_this_hop) && !is_among(name, rewrite->headers) && !has_dummy)
            buf_printf(out, "%.*s\r\n", STR_FORMAT(line));
    }
    LIST_EACH (header, rewrite->headers)
        buf_printf(out, "%s\r\n", header);
    buf_puts(out, "\r\n");
}

bool path_is_below(Str rest, Str prefix) {
    const Str path = take_until(&rest, "?");
    if (!prefix.len)
        return true;
    if (path.len < prefix.len || memcmp(path.data, prefix.data, prefix.len) != 0 ||
        (path.len > prefix.len && path.data[prefix.len] != '/'))
        return false;
    AUTO_FREE char *below = str_dup((Str){path.data + prefix.len, path.len - prefix.len});
    /* Dots that run into a word, as in main...next, are no server's name for the parent. */
    for (const char *at = below; (at = strstr(at, ".."));) {
        at += strspn(at, ".");
        if (!isalnum((unsigned char)*at))
            return false;
    }
    LIST_EACH (upwards, LIST(".%2e", "%2e.", "%2e%2e", "%252e"))
        if (strcasestr(below, upwards))
            return false;
    return true;
}
