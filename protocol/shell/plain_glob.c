#include "protocol/shell/plain.h"
#include "protocol/shell/resolve.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>

#define MAX_ENTRIES 50000

static bool has_wildcard(Str name) {
    for (size_t at = 0; at < name.len; at += name.data[at] == '\\' ? 2 : 1)
        if (strchr("*?[", name.data[at]))
            return true;
    return false;
}

static char *unescaped(const char *start, Str name) {
    Buf text = {0};
    buf_puts(&text, start);
    for (size_t at = 0; at < name.len; at++) {
        at += name.data[at] == '\\' && at + 1 < name.len;
        buf_putc(&text, name.data[at]);
    }
    return buf_take(&text);
}

static bool list_folder(const Spelling *spelling, const char *path, const char *start, Str name,
                        Strings *out) {
    AUTO_FREE char *real = resolve_links(path);
    AUTO_FREE char *pattern = str_dup(name);
    if (!real || !path_within(real, spelling->analysis->ctx->workspace))
        return false;
    if (!resolve_may_be_there(real))
        return true;
    DIR *folder = opendir(resolve_reach(real));
    if (!folder)
        return errno == ENOTDIR;
    for (const struct dirent *entry;
         ++spelling->speller->entries <= MAX_ENTRIES && (entry = readdir(folder));)
        if (fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0)
            strings_add_owned(out, xprintf("%s%s", start, entry->d_name));
    closedir(folder);
    return spelling->speller->entries <= MAX_ENTRIES;
}

/* `start` is what has matched so far: nothing, or a path that ends in a slash. */
static bool list_from(const Spelling *spelling, const char *folder, const char *start,
                      const char *pattern, Strings *out) {
    SCOPED(Strings) matches = {0};
    const Str name = {pattern, strcspn(pattern, "/")};
    AUTO_FREE char *path = path_join(folder, start[0] ? start : ".");
    if (strlen(path) > PATH_MAX || ++spelling->speller->entries > MAX_ENTRIES)
        return false;
    if (!has_wildcard(name))
        strings_add_owned(&matches, unescaped(start, name));
    else if (!list_folder(spelling, path, start, name, &matches))
        return false;
    VEC_EACH (match, &matches) {
        AUTO_FREE char *whole = path_join(folder, *match);
        AUTO_FREE char *below = xprintf("%s/", *match);
        if (!pattern[name.len] && resolve_may_be_there(whole))
            strings_add(out, *match);
        else if (pattern[name.len] &&
                 !list_from(spelling, folder, below, pattern + name.len + 1, out))
            return false;
    }
    return true;
}

bool glob_list(const Spelling *spelling, const char *folder, const char *pattern, Strings *out) {
    return list_from(spelling, folder, "", pattern, out);
}
