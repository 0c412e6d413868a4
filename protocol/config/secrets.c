#include "protocol/config/secrets.h"

#include "protocol/base/uri.h"
#include "protocol/redact/redact.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define MAX_ORDINARY 16
#define MAX_ORDINARY_DIGITS 5
#define MIN_OPAQUE 20
#define MIN_OPAQUE_RUN 12

/* A key in base64 can start with a slash too, but hardly with a folder that exists. */
static bool is_path(const char *value) {
    if (starts_with(value, "./") || starts_with(value, "../") || starts_with(value, "~/"))
        return true;
    if (value[0] != '/' || value[1] == '/')
        return false;
    AUTO_FREE char *top = str_dup((Str){value, 1 + strcspn(value + 1, "/:")});
    return access(top, F_OK) == 0;
}

/* What people write under names such as AUTH_MODE and USE_TOKEN. */
static bool is_switch(const char *value) {
    LIST_EACH (word, LIST("enabled", "disabled", "required", "optional", "default", "always",
                          "bearer", "header", "password", "secret", "production", "development"))
        if (strcasecmp(value, word) == 0)
            return true;
    return false;
}

/* Whether the run of letters and digits at `at` is a word in one case, or a small number. */
static bool is_word(const char *at, size_t len) {
    size_t capital = isupper((unsigned char)*at) != 0;
    return strspn(at + capital, LOWER) + capital == len || strspn(at, UPPER) == len ||
           (strspn(at, DIGITS) == len && len <= MAX_ORDINARY_DIGITS);
}

/* Such as production, us-east-1, 127.0.0.1 or en_US.UTF-8. */
static bool is_ordinary(const char *value) {
    if (strlen(value) > MAX_ORDINARY)
        return false;
    for (const char *at = value; *(at += strspn(at, " .,:/_-"));) {
        size_t len = strspn(at, LOWER UPPER DIGITS);
        if (len == 0 || !is_word(at, len))
            return false;
        at += len;
    }
    return true;
}

static bool is_opaque(const char *value) {
    if (strlen(value) < MIN_OPAQUE || strchr(value, ' '))
        return false;
    for (const char *at = value; *(at += strcspn(at, LOWER UPPER DIGITS));) {
        size_t len = strspn(at, LOWER UPPER DIGITS);
        if (len >= MIN_OPAQUE || (len >= MIN_OPAQUE_RUN && !is_word(at, len)))
            return true;
        at += len;
    }
    return false;
}

void secrets_add(Strings *secrets, const char *value) {
    if (strlen(value) >= REDACT_MIN_SECRET && !is_switch(value) && !is_path(value))
        strings_add(secrets, value);
}

/* Adds it as written and, where that differs, as a program will print it once decoded. */
static void add_url_part(Strings *secrets, Str part) {
    AUTO_FREE char *written = str_dup(part);
    SCOPED(Buf) decoded = {0};
    percent_decode(&decoded, part);
    secrets_add(secrets, written);
    if (decoded.len != part.len)
        secrets_add(secrets, buf_text(&decoded));
}

/* A search, and wider than uri_split(): the URL may stand among other text, and people leave a ? or
 * a # in a password unescaped. */
void secrets_from_url(Strings *secrets, const char *text) {
    const char *host = strstr(text, "://");
    if (!host)
        return;
    host += strlen("://");
    const char *sign = memrchr(host, '@', strcspn(host, "/ "));
    const char *colon = sign ? memchr(host, ':', (size_t)(sign - host)) : NULL;
    if (colon) {
        add_url_part(secrets, (Str){colon + 1, (size_t)(sign - colon - 1)});
    } else if (sign) {
        AUTO_FREE char *user = str_dup((Str){host, (size_t)(sign - host)});
        if (is_opaque(user))
            secrets_add(secrets, user);
    }
    for (const char *at = host; (at = strpbrk(at, "?&;"));) {
        Str name = {++at, 0};
        name.len = strcspn(at, "=?&;");
        if (at[name.len] != '=' || !(name_looks_secret(name) || str_equal(name, str("key"))))
            continue;
        Str value = {at + name.len + 1, strcspn(at + name.len + 1, "&;# ")};
        add_url_part(secrets, value);
        at = value.data + value.len;
    }
}

void secrets_from_header(Strings *secrets, const char *value) {
    secrets_add(secrets, value);
    LIST_EACH (scheme, LIST("Bearer ", "Basic ", "Token "))
        if (strncasecmp(value, scheme, strlen(scheme)) == 0)
            secrets_add(secrets, value + strlen(scheme));
}

void secrets_from_variable(Strings *secrets, const char *name, const char *value) {
    if (name_looks_secret(str(name)) || !is_ordinary(value))
        secrets_from_header(secrets, value);
    secrets_from_url(secrets, value);
}

void secrets_from_setting(Strings *secrets, const char *name, const char *value) {
    if (name_looks_secret(str(name)) || is_opaque(value))
        secrets_from_header(secrets, value);
    secrets_from_url(secrets, value);
}

/* As in --token=VALUE, API_KEY=VALUE, "Authorization: VALUE" and --env=API_KEY=VALUE. */
static void from_assignment(Strings *secrets, const char *argument) {
    for (int level = 0; level < 2; level++) {
        Str name = {argument, strspn(argument, LOWER UPPER DIGITS "_-.")};
        const char *rest = argument + name.len;
        if ((*rest != '=' && *rest != ':') || starts_with(rest, "://"))
            return;
        argument = rest + 1 + strspn(rest + 1, " ");
        if (name_looks_secret(name))
            secrets_from_header(secrets, argument);
    }
}

void secrets_from_arguments(Strings *secrets, List arguments) {
    bool after_secret_flag = false;
    LIST_EACH (argument, arguments) {
        if (after_secret_flag && !starts_with(argument, "--"))
            secrets_from_header(secrets, argument);
        from_assignment(secrets, argument);
        secrets_from_url(secrets, argument);
        after_secret_flag =
            argument[0] == '-' && !strchr(argument, '=') &&
            (name_looks_secret(str(argument + strspn(argument, "-"))) || streq(argument, "--key"));
    }
}
