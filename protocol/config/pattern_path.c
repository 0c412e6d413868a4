/* Holding paths against patterns. */
#include "protocol/config/pattern.h"

#include <fnmatch.h>

/* Leaves out empty parts and ".". */
static void split_parts(Strings *parts, const char *text) {
    for (size_t length; *text; text += length + (text[length] == '/')) {
        length = strcspn(text, "/");
        if (length > (text[0] == '.'))
            strings_add_owned(parts, str_dup((Str){text, length}));
    }
}

bool glob_matches_path(const char *glob, const char *path, bool or_above) {
    SCOPED(Strings) globs = {0};
    SCOPED(Strings) parts = {0};
    split_parts(&globs, glob);
    split_parts(&parts, path);
    if (or_above)
        strings_add(&globs, "**");

    /* Only the latest `**` ever needs to take more, so the work is at most globs times parts. */
    size_t next = 0, after_stars = 0, taken_to = 0;
    for (size_t part = 0; part < parts.count;) {
        if (next < globs.count && streq(globs.data[next], "**")) {
            after_stars = ++next;
            taken_to = part;
        } else if (next < globs.count && fnmatch(globs.data[next], parts.data[part], 0) == 0) {
            next++;
            part++;
        } else if (after_stars) {
            next = after_stars;
            part = ++taken_to;
        } else {
            return false;
        }
    }
    while (next < globs.count && streq(globs.data[next], "**"))
        next++;
    return next == globs.count;
}

char *path_as_spelt(const char *path, const char *workspace, const char *home) {
    SCOPED(Strings) parts = {0};
    bool from_home = path_is_in_home(path);
    if (path[0] != '/')
        split_parts(&parts, from_home ? home : workspace);
    split_parts(&parts, path + from_home);

    SCOPED(Buf) out = {0};
    VEC_EACH (part, &parts) {
        if (!streq(*part, ".."))
            buf_printf(&out, "/%s", *part);
        else if (out.len)
            buf_resize(&out, (size_t)(strrchr(out.data, '/') - out.data));
    }
    return xstrdup(out.len ? out.data : "/");
}

const char *path_after(const char *path, const char *folder) {
    if (folder[0] != '/' || !path_within(path, folder))
        return NULL;
    path += strlen(folder);
    return path + (*path == '/');
}

bool path_climbs(const char *text) {
    for (const char *dots = text; (dots = strstr(dots, "..")); dots++)
        if ((dots == text || dots[-1] == '/') && (dots[2] == '/' || dots[2] == '\0'))
            return true;
    return false;
}
