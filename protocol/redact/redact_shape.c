/*
 * Secrets that are known by their look alone.
 *
 * No shape takes in a space or a shell's operator, so that a command cannot hide from the log, or
 * from its review, by dressing as a secret. The scan is linear.
 */
#include "protocol/redact/redact_parts.h"

#include <strings.h>

#define MIN_VALUE 8
#define MIN_TOKEN 18
#define MIN_KEY_LINE 20
#define MAX_KEY_LABEL 40

typedef struct ShapeScan {
    Marks *marks;
    const char *start, *end;
    const char *judged; /* no value starts before this */
} ShapeScan;

void marks_set(Marks *marks, size_t from, size_t to) {
    to = MIN(to, marks->max);
    if (from >= to)
        return;
    if (!marks->secret)
        marks->secret = xalloc(marks->max);
    memset(marks->secret + from, 1, to - from);
}

static const char *mark(ShapeScan *scan, const char *from, const char *to) {
    marks_set(scan->marks, (size_t)(from - scan->start), (size_t)(to - scan->start));
    return to;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool in_word(char c) {
    static const bool table[256] = {['0' ... '9'] = true,
                                    ['A' ... 'Z'] = true,
                                    ['a' ... 'z'] = true,
                                    ['_'] = true,
                                    ['-'] = true};
    return table[(unsigned char)c];
}

static bool is_among(char c, const char *set) {
    return c && strchr(set, c);
}

/* Past letters, digits, '_', '-' and the characters in `also`. */
static const char *skip_word(const ShapeScan *scan, const char *at, const char *also) {
    while (at < scan->end && (in_word(*at) || (*also && is_among(*at, also))))
        at++;
    return at;
}

static const char *skip_any(const ShapeScan *scan, const char *at, const char *set) {
    while (at < scan->end && is_among(*at, set))
        at++;
    return at;
}

static bool comes(const ShapeScan *scan, const char *at, const char *text) {
    size_t length = strlen(text);
    return (size_t)(scan->end - at) >= length && memcmp(at, text, length) == 0;
}

static bool has_digit(const char *from, const char *to) {
    while (from < to && !is_digit(*from))
        from++;
    return from < to;
}

static bool is_token(const ShapeScan *scan, Str word) {
    static const char *const prefixes[] = {
        "ghp_",     "gho_",     "ghu_",     "ghs_",     "ghr_",   "github_pat_", "glpat-",
        "sk-",      "sk_live_", "sk_test_", "rk_live_", "whsec_", "xoxb-",       "xoxp-",
        "xoxa-",    "xoxs-",    "xapp-",    "AIza",     "pypi-",  "dop_v1_",     "shpat_",
        "lin_api_", "ntn_",     "gsk_",     "hf_",      "npm_",   "postern_"};
    if (word.len == 20 && (comes(scan, word.data, "AKIA") || comes(scan, word.data, "ASIA")))
        return true;
    for (size_t i = 0; i < COUNT(prefixes); i++) {
        if (word.data[0] != prefixes[i][0] || !comes(scan, word.data, prefixes[i]))
            continue;
        /* Names such as npm_package_dependencies have no long run between separators. */
        size_t run = 0;
        for (size_t at = strlen(prefixes[i]); at < word.len && run < 16; at++)
            run = word.data[at] == '_' || word.data[at] == '-' ? 0 : run + 1;
        return run == 16;
    }
    return false;
}

/* Each of these returns where the scan goes on, or NULL if the shape is not there. */

static const char *take_token(ShapeScan *scan, Str word) {
    const char *end = word.data + word.len;
    if (word.len < MIN_TOKEN)
        return NULL;
    if (comes(scan, word.data, "eyJ") && comes(scan, end, ".eyJ")) {
        end = skip_word(scan, end + 1, "");
        return mark(scan, word.data, comes(scan, end, ".") ? skip_word(scan, end + 1, "") : end);
    }
    return is_token(scan, word) ? mark(scan, word.data, end) : NULL;
}

/* Line breaks may be written as \n, where the key lies in JSON inside a string. */
static const char *skip_break(const ShapeScan *scan, const char *at) {
    while (at = skip_any(scan, at, " \t\r\n"), comes(scan, at, "\\n") || comes(scan, at, "\\r"))
        at += 2;
    return at;
}

static const char *take_private_key(ShapeScan *scan, Str word) {
    if (!str_equal(word, str("-----BEGIN")))
        return NULL;
    const char *label = word.data + word.len;
    const char *kind = memmem(label, MIN((size_t)(scan->end - label), MAX_KEY_LABEL),
                              " PRIVATE KEY-----", strlen(" PRIVATE KEY-----"));
    if (!kind)
        return NULL;
    const char *from = skip_break(scan, kind + strlen(" PRIVATE KEY-----")), *to = from;
    for (const char *line = from; !comes(scan, line, "-----");) {
        const char *line_end = skip_word(scan, line, "+/="), *next = skip_break(scan, line_end);
        if (line_end - line < MIN_KEY_LINE && !comes(scan, next, "-----END"))
            break;
        to = line_end;
        line = next;
    }
    return mark(scan, from, to);
}

static const char *take_url_password(ShapeScan *scan, const char *after_scheme) {
    const char *colon = skip_word(scan, after_scheme + strlen("://"), ".%+");
    if (!comes(scan, colon, ":"))
        return NULL;
    const char *end = skip_word(scan, colon + 1, ".%+~!*=,^");
    return comes(scan, end, "@") ? mark(scan, colon + 1, end) : NULL;
}

/* Unless `literal`, the value may as well be a name in a program or a word in a sentence. */
static const char *take_value(ShapeScan *scan, const char *from, bool literal) {
    if (from < scan->judged || from == scan->end || !in_word(*from) || *from == '-')
        return NULL;
    const char *to = scan->judged = skip_word(scan, from, ".+/=~!@#%^*:");
    if (to - from < MIN_VALUE || comes(scan, to, "(") || comes(scan, to, "["))
        return NULL;
    if (skip_any(scan, from, "0123456789.") == to && memchr(from, '.', (size_t)(to - from)))
        return NULL; /* the version of a package such as auth-token */
    return literal || has_digit(from, to) ? mark(scan, from, to) : NULL;
}

static const char *skip_scheme(const ShapeScan *scan, const char *at) {
    LIST_EACH (scheme, LIST("Bearer ", "Basic ", "Token "))
        if ((size_t)(scan->end - at) > strlen(scheme) && !strncasecmp(at, scheme, strlen(scheme)))
            return at + strlen(scheme);
    return at;
}

static const char *skip_quote(const ShapeScan *scan, const char *at) {
    return at + (comes(scan, at, "\\\"") ? 2 : at < scan->end && (*at == '"' || *at == '\''));
}

/* NAME=VALUE, "name": "VALUE", Name: Bearer VALUE, --name VALUE and Bearer VALUE. */
static const char *take_assignment(ShapeScan *scan, Str name) {
    const char *end = name.data + name.len, *sign = skip_quote(scan, end);
    sign += sign < scan->end && *sign == ' ';
    if (sign == scan->end)
        return NULL;
    if (*sign != '=' && *sign != ':') {
        if (*end == ' ' && str_equal(name, str("Bearer")))
            return take_value(scan, sign, false);
        bool flag = *end == ' ' && comes(scan, name.data, "--") && name_looks_secret(name);
        return flag ? take_value(scan, skip_quote(scan, sign), true) : NULL;
    }
    if (!name_looks_secret(name))
        return NULL;
    const char *bare = skip_any(scan, sign + 1, " "),
               *value = skip_scheme(scan, skip_quote(scan, bare));
    bool shell = *sign == '=' && sign == end && name.data[0] < 'a'; /* NAME= or --name= */
    return take_value(scan, value, value != bare || shell);
}

void marks_add_shapes(Marks *marks) {
    const char *at = marks->text.data, *last = at + marks->max;
    ShapeScan scan = {marks, at, at + marks->text.len, at};
    while (at < last) {
        if (!in_word(*at)) {
            at += *at == '\\' && at + 1 < last && is_among(at[1], "nrt") ? 2 : 1;
            continue;
        }
        const char *end = skip_word(&scan, at, ""), *next;
        Str word = {at, (size_t)(end - at)};
        if (comes(&scan, end, "://"))
            next = take_url_password(&scan, end);
        else if (!(next = take_token(&scan, word)) && !(next = take_private_key(&scan, word)))
            next = take_assignment(&scan, word);
        at = next ? next : end;
    }
}
