#include "protocol/config/remote.h"

#include "protocol/config/layout.h"
#include "protocol/config/secrets.h"

#include <strings.h>

#define MAX_PEM_BYTES MIB

static void set(Strings *settings, const char *name, const char *value) {
    strings_add_owned(settings, xprintf("%s=%s", name, value));
}

static const char *get(const Strings *settings, const char *name) {
    return list_value(strings_list(settings), name);
}

static bool add_url(Strings *settings, Filler *filler, const Json *entry, Error *error) {
    AUTO_FREE char *url = template_fill(filler, entry_url(entry), error);
    if (!url)
        return error_prefix(error, "url");
    secrets_from_url(filler->secrets, url);
    set(settings, "url", url);
    LIST_EACH (key, LIST("type", "transport", "transportType"))
        if (json_string_is(json_get(entry, key), "sse"))
            set(settings, "transport", "sse");
    return has_http_scheme(url) || error_set(error, "url: it must start with http:// or https://");
}

static bool add_header(Strings *settings, Filler *filler, const Json *key, const Json *value,
                       Error *error) {
    AUTO_FREE char *name = json_cstring(key);
    AUTO_FREE char *text = template_fill(filler, value, error);
    if (!text)
        return error_prefix(error, "headers.%s", name);
    secrets_from_header(filler->secrets, text);
    if (!is_http_token(str(name)))
        return error_set(error, "headers: \"%s\" is not a header's name", name);
    if (strpbrk(text, "\r\n"))
        return error_set(error, "headers.%s: it holds a line break", name);
    if (text[0])
        strings_add_owned(settings, xprintf("header=%s: %s", name, text));
    return true;
}

static bool add_proxy(Strings *settings, Filler *filler, const Json *value, Error *error) {
    if (!value)
        return true;
    AUTO_FREE char *url = json_is_false(value) ? xstrdup("") : template_fill(filler, value, error);
    if (!url)
        return error_prefix(error, "proxy");
    secrets_from_url(filler->secrets, url);
    set(settings, "proxy", url);
    return true;
}

static bool add_pem(Strings *settings, Filler *filler, const Json *tls, const char *key,
                    Error *error) {
    AUTO_FREE char *path = json_cstring(json_get(tls, key));
    if (!path)
        return true;
    AUTO_FREE char *text = template_large_file(filler, path, MAX_PEM_BYTES, error);
    if (!text)
        return error_prefix(error, "tls.%s", key);
    set(settings, key, text);
    return strstr(text, "-----BEGIN ") ||
           error_set(error, "tls.%s: %s is not in PEM form", key, path);
}

void remote_add_ambient_cas(Strings *settings, const Filler *filler) {
    SCOPED(Buf) all = {0};
    SCOPED(Buf) files = {0};
    SCOPED(Strings) seen = {0};
    LIST_EACH (name, LIST("CURL_CA_BUNDLE", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")) {
        const char *path = list_value(filler->variables->environment, name);
        if (!path || list_has(strings_list(&seen), path))
            continue;
        strings_add(&seen, path);
        Filler own = *filler;
        AUTO_FREE char *text = template_large_file(&own, path, MAX_PEM_BYTES, IGNORE_ERROR);
        if (!text || !strstr(text, "-----BEGIN "))
            continue;
        buf_printf(&all, "%s\n", text);
        buf_printf(&files, "%s\n", path);
    }
    if (!all.len)
        return;
    set(settings, "ca", buf_text(&all));
    set(settings, "caFiles", buf_text(&files));
}

static bool add_tls(Strings *settings, Filler *filler, const Json *tls, Error *error) {
    LIST_EACH (key, LIST("ca", "cert", "key"))
        if (!add_pem(settings, filler, tls, key, error))
            return false;
    if (!get(settings, "ca"))
        remote_add_ambient_cas(settings, filler);
    const char *cert = get(settings, "cert"), *key = get(settings, "key");
    if (key && !cert)
        return error_set(error, "tls.key: it needs tls.cert beside it");
    if (cert && !strstr(key ? key : cert, "PRIVATE KEY-----"))
        return error_set(error, "tls.cert: it needs its private key in tls.key");
    return !cert || !strstr(key ? key : cert, "ENCRYPTED") ||
           error_set(error, "tls.key: it is encrypted, and nobody is there to give a passphrase");
}

static void add_scopes(Strings *settings, const Json *scopes) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) all = {0};
    buf_put(&all, json_string(scopes, &scratch));
    JSON_EACH (item, scopes) {
        buf_put(&all, json_string(item, &scratch));
        buf_putc(&all, ' ');
    }
    if (all.len)
        set(settings, "scope", buf_text(&all));
}

static bool has_own_authorization(const Strings *settings) {
    static const char start[] = "header=Authorization:";
    VEC_EACH (setting, settings)
        if (strncasecmp(*setting, start, strlen(start)) == 0)
            return true;
    return false;
}

static bool add_oauth(Strings *settings, Filler *filler, const Json *oauth, Error *error) {
    if (json_is_false(oauth) || json_is_false(json_get(oauth, "enabled")) ||
        has_own_authorization(settings))
        return true;
    /* These are shown to the person, so coming from a variable does not make them secret. */
    SCOPED(Strings) ignored = {0};
    Filler plain = {filler->variables, filler->global, &ignored};
    LIST_EACH (key, LIST("clientSecret", "clientId", "clientMetadataUrl", "issuer",
                         "authServerMetadataUrl", "redirectUri")) {
        const Json *value = json_get(oauth, key);
        AUTO_FREE char *text = value ? template_fill(&plain, value, error) : xstrdup("");
        if (!text)
            return error_prefix(error, "oauth.%s", key);
        if (text[0])
            set(settings, key, text);
        if (streq(key, "clientSecret"))
            secrets_add(filler->secrets, text);
    }
    LIST_EACH (key, LIST("assumePkce", "omitResource"))
        if (json_is_true(json_get(oauth, key)))
            set(settings, key, "true");
    const Json *port = json_get(oauth, "callbackPort");
    if (port)
        strings_add_owned(
            settings, xprintf("redirectUri=http://localhost:%.0f/callback", json_double(port, 0)));
    add_scopes(settings, json_get(oauth, json_get(oauth, "scopes") ? "scopes" : "scope"));
    bool alone = json_string_is(json_get(oauth, "grant"), "client_credentials");
    set(settings, "oauth", alone ? "client_credentials" : "code");
    return !alone || (get(settings, "clientId") && get(settings, "clientSecret")) ||
           error_set(error, "oauth: client_credentials needs clientId and clientSecret");
}

bool remote_expand_access(Strings *settings, Filler *filler, const Json *entry, Error *error) {
    Error later;
    bool ok = true;
    JSON_EACH_MEMBER (name, value, json_get(entry, "headers"))
        ok &= add_header(settings, filler, name, value, ok ? error : &later);
    ok &= add_proxy(settings, filler, json_get(entry, "proxy"), ok ? error : &later);
    return ok && add_tls(settings, filler, json_get(entry, "tls"), error);
}

bool remote_expand(Strings *settings, Filler *filler, const Json *entry, Error *error) {
    Error later;
    bool ok = add_url(settings, filler, entry, error);
    ok &= remote_expand_access(settings, filler, entry, ok ? error : &later);
    return add_oauth(settings, filler, json_get(entry, "oauth"), ok ? error : &later) && ok;
}
