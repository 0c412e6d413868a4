#include "broker/connector/oauth/oauth.h"

#include <strings.h>

#define MAX_SCOPE_BYTES (8 * KIB)

static const char *take_value(const char *at, Buf *value) {
    if (*at != '"') {
        buf_put(value, (Str){at, strcspn(at, " \t,")});
        return at + value->len;
    }
    for (at++; *at && *at != '"'; at++) {
        at += at[0] == '\\' && at[1];
        buf_putc(value, *at);
    }
    return at + (*at == '"');
}

static bool is_named(Str word, const char *name) {
    return word.len == strlen(name) && strncasecmp(word.data, name, word.len) == 0;
}

char *challenge_parameter(const char *header, const char *name) {
    bool in_bearer = false;
    for (const char *at = header; *(at += strspn(at, " \t,"));) {
        SCOPED(Buf) value = {0};
        Str word = {at, strcspn(at, " \t,=")};
        at += word.len + strspn(at + word.len, " \t");
        if (*at != '=') {
            in_bearer = is_named(word, "Bearer");
            continue;
        }
        at = take_value(at + 1 + strspn(at + 1, " \t"), &value);
        if (in_bearer && is_named(word, name))
            return str_dup(buf_str(&value));
    }
    return NULL;
}

static bool is_scope(Str word) {
    for (size_t i = 0; i < word.len; i++)
        if (word.data[i] <= ' ' || word.data[i] > '~' || word.data[i] == '"' ||
            word.data[i] == '\\')
            return false;
    return true;
}

bool scope_add(char **scope, const char *more) {
    SCOPED(Buf) all = {0};
    buf_printf(&all, " %s%s", *scope ? *scope : "", *scope ? " " : "");
    size_t before = all.len;
    for (const char *at = more ? more : ""; *(at += strspn(at, " "));) {
        Str word = {at, strcspn(at, " ")};
        AUTO_FREE char *spaced = xprintf(" %.*s ", STR_FORMAT(word));
        at += word.len;
        if (all.len + word.len <= MAX_SCOPE_BYTES && is_scope(word) && !strstr(all.data, spaced))
            buf_puts(&all, spaced + 1);
    }
    if (all.len == before)
        return false;
    free(*scope);
    *scope = str_dup((Str){all.data + 1, all.len - 2});
    return true;
}
