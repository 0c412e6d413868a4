#include "protocol/config/env_file.h"

#include <ctype.h>

#define BLANKS " \t"

/* Returns what follows the closing quote, or NULL if there is none. */
static const char *read_quoted(const char *at, Buf *out) {
    char quote = *at++;
    for (; *at != quote; at++) {
        if (!*at)
            return NULL;
        if (quote == '"' && *at == '\\' && at[1] && strchr("n\"\\", at[1]))
            buf_putc(out, *++at == 'n' ? '\n' : *at);
        else
            buf_putc(out, *at);
    }
    return at + 1;
}

/* A # starts a comment only after a blank, since passwords and URLs hold them too. */
static const char *read_bare(const char *at, Buf *out) {
    const char *end = at;
    for (const char *next = at; *next && *next != '\n'; next++) {
        if (*next == '#' && isblank((unsigned char)next[-1]))
            break;
        if (!strchr(BLANKS, *next))
            end = next + 1;
    }
    buf_put(out, (Str){at, (size_t)(end - at)});
    return end;
}

/* Returns where the setting ends, or NULL if there is none at `at`. */
static const char *read_setting(const char *at, Strings *settings) {
    SCOPED(Buf) setting = {0};
    if (starts_with(at, "export ") || starts_with(at, "export\t"))
        at += strlen("export") + strspn(at + strlen("export"), BLANKS);
    while (isalnum((unsigned char)*at) || (*at && strchr("_.-", *at)))
        buf_putc(&setting, *at++);
    at += strspn(at, BLANKS);
    if (setting.len == 0 || *at != '=')
        return NULL;
    buf_putc(&setting, *at++);
    at += strspn(at, BLANKS);
    at = *at == '"' || *at == '\'' ? read_quoted(at, &setting) : read_bare(at, &setting);
    if (!at)
        return NULL;
    at += strspn(at, BLANKS);
    if (*at && *at != '\n' && *at != '#')
        return NULL;
    strings_add(settings, buf_text(&setting));
    return at;
}

static char *with_lf_line_ends(const char *text) {
    char *copy = xstrdup(text), *to = copy;
    for (const char *at = text; *at; at++)
        if (!starts_with(at, "\r\n"))
            *to++ = *at == '\r' ? '\n' : *at;
    *to = '\0';
    return copy;
}

bool env_file_parse(const char *saved, Strings *settings, Error *error) {
    AUTO_FREE char *text = with_lf_line_ends(saved);
    for (const char *at = text; *(at += strspn(at, BLANKS "\n"));) {
        const char *end = *at == '#' ? at : read_setting(at, settings);
        if (!end) {
            size_t line = 1;
            for (const char *before = text; before < at; before++)
                line += *before == '\n';
            return error_set(error, "line %zu is not NAME=VALUE, or has an unclosed quote", line);
        }
        at = strchrnul(end, '\n');
    }
    return true;
}
