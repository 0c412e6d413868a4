#include "broker/connector/core/url.h"

#include "protocol/base/base64.h"
#include "protocol/base/uri.h"
#include "protocol/config/hosts.h"

#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>

DEFINE_AUTO(CURLU, curl_url_cleanup)

static char *get_part(CURLU *parsed, CURLUPart part, unsigned flags) {
    char *text = NULL;
    char *copy = curl_url_get(parsed, part, &text, flags) == CURLUE_OK ? xstrdup(text) : NULL;
    curl_free(text);
    return copy;
}

static CURLU *parse(const char *url) {
    AUTO(CURLU) *parsed = must(curl_url());
    bool http = url && has_http_scheme(url);
    return http && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK ? steal(&parsed) : NULL;
}

bool url_is_https(const char *url) {
    return strncasecmp(url, "https://", 8) == 0;
}

char *url_origin(const char *url) {
    AUTO(CURLU) *parsed = parse(url);
    AUTO_FREE char *host = parsed ? get_part(parsed, CURLUPART_HOST, 0) : NULL;
    if (!host)
        return NULL;
    AUTO_FREE char *port = get_part(parsed, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    for (char *at = host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return xprintf("%s://%s%s%s", url_is_https(url) ? "https" : "http", host, port ? ":" : "",
                   port ? port : "");
}

char *url_path(const char *url) {
    AUTO(CURLU) *parsed = parse(url);
    char *path = parsed ? get_part(parsed, CURLUPART_PATH, 0) : NULL;
    for (size_t len = path ? strlen(path) : 0; len > 0 && path[len - 1] == '/';)
        path[--len] = '\0';
    return path;
}

char *url_resolve(const char *base, const char *relative) {
    AUTO(CURLU) *parsed = parse(base);
    return parsed && curl_url_set(parsed, CURLUPART_URL, relative, 0) == CURLUE_OK
               ? get_part(parsed, CURLUPART_URL, 0)
               : NULL;
}

bool url_same_origin(const char *a, const char *b) {
    AUTO_FREE char *first = url_origin(a);
    AUTO_FREE char *second = url_origin(b);
    return first && second && streq(first, second);
}

bool url_covers(const char *outer, const char *inner) {
    AUTO_FREE char *above = url_path(outer);
    AUTO_FREE char *below = url_path(inner);
    return url_same_origin(outer, inner) && above && below && starts_with(below, above) &&
           strchr("/", below[strlen(above)]);
}

bool url_is_loopback(const char *url) {
    AUTO(CURLU) *parsed = parse(url);
    AUTO_FREE char *host = parsed ? get_part(parsed, CURLUPART_HOST, 0) : NULL;
    return host && host_spells_loopback(host);
}

void form_put_escaped(Buf *out, const char *text) {
    char *escaped = must(curl_easy_escape(NULL, text, 0));
    buf_puts(out, escaped);
    curl_free(escaped);
}

void form_add(Buf *out, const char *name, const char *value) {
    if (!value || !value[0])
        return;
    buf_printf(out, "%s%s=", out->len ? "&" : "", name);
    form_put_escaped(out, value);
}

/* A form's value. One that holds a NUL is "". */
static char *form_decode(Str text) {
    AUTO_FREE char *spaced = str_dup(text);
    for (char *at = spaced; (at = strchr(at, '+'));)
        *at = ' ';
    SCOPED(Buf) plain = {0};
    percent_decode(&plain, str(spaced));
    return xstrdup(strlen(buf_text(&plain)) == plain.len ? buf_text(&plain) : "");
}

char *url_parameter(const char *url, const char *name) {
    AUTO_FREE char *query = str_dup(uri_split(str(url)).query);
    char *found = NULL;
    size_t len = strlen(name);
    for (char *rest = query, *pair; (pair = strsep(&rest, "&"));) {
        if (strncmp(pair, name, len) != 0 || pair[len] != '=')
            continue;
        if (found)
            found[0] = '\0';
        else
            found = form_decode(str(pair + len + 1));
    }
    return found;
}

void url_put_login(Buf *out, Str login) {
    SCOPED(Buf) plain = {0};
    percent_decode(&plain, login);
    base64_put(out, buf_str(&plain));
}
