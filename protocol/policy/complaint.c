#include "protocol/policy/complaint.h"

#include <ctype.h>

#define OPENING_QUOTE "\xe2\x80\x98"
#define CLOSING_QUOTE "\xe2\x80\x99"
#define BREAKS " \t\r'\"`()[]<>,;:="

bool complaint_has(const char *line, List signs) {
    LIST_EACH (sign, signs)
        if (isupper((unsigned char)sign[0]) ? strstr(line, sign) : strcasestr(line, sign))
            return true;
    return false;
}

/* The word that starts at `at`. One in quotes, or between two colons, may have spaces. */
static Str word_at(const char *line, const char *at) {
    const char *end = NULL;
    if (starts_with(at, OPENING_QUOTE))
        end = strstr(at += strlen(OPENING_QUOTE), CLOSING_QUOTE);
    else if (at > line && strchr("'\"`", at[-1]) && strchr("/~.", *at))
        end = strpbrk(at, "'\"`");
    else if (at > line + 1 && starts_with(at - 2, ": ") && strchr("/.", *at))
        end = strstr(at, ": ");
    return (Str){at, end ? (size_t)(end - at) : strcspn(at, BREAKS)};
}

/* Leaves out a URL, a place in a source file, and the program's own name at the line's start. */
static bool names_file(const char *line, Str word) {
    const char *after = word.data + word.len;
    if (!memchr(word.data, '/', word.len) && (word.data[0] != '.' || word.len < 2))
        return false;
    if (starts_with(word.data, "//") || (after[0] == ':' && isdigit((unsigned char)after[1])))
        return false;
    return word.data > line || after[0] != ':' || starts_with(after, ": No such") ||
           starts_with(after, ": Read-only") || starts_with(after, ": Permission");
}

static char *normal_form(char *path) {
    SCOPED(Buf) normal = {0};
    for (char *rest = path, *part; (part = strsep(&rest, "/"));) {
        if (streq(part, "..") && normal.len)
            buf_resize(&normal, (size_t)(strrchr(normal.data, '/') - normal.data));
        else if (!list_has(LIST("", ".", ".."), part))
            buf_printf(&normal, "/%s", part);
    }
    return normal.len ? buf_take(&normal) : NULL;
}

char *complaint_path(const char *line, const char *cwd, const char *home) {
    Str last = {0};
    for (const char *at = line; *(at += strspn(at, BREAKS));) {
        const Str word = word_at(line, at);
        if (word.len && names_file(line, word))
            last = word;
        at = word.data + word.len;
    }
    if (!last.len)
        return NULL;
    AUTO_FREE char *word = str_dup(last);
    AUTO_FREE char *path =
        path_is_in_home(word) ? path_with_home(word, home) : path_join(cwd, word);
    return normal_form(path);
}
