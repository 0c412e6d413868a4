#include "supervisor/launcher/enforce/settings.h"

#include <errno.h>
#include <unistd.h>

/* Makes the folders above `path` too, for everyone to read. */
static bool make_link(const char *target, const char *path) {
    if (symlink(target, path) == 0)
        return true;
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *above = path_parent(folder);
    if (errno != ENOENT)
        return false;
    LIST_EACH (missing, LIST(above, folder))
        if (mkdir(missing, 0755) == 0)
            chmod(missing, 0755);
    return symlink(target, path) == 0;
}

bool settings_write(const Plan *plan, const char *folder, Error *error) {
    for (size_t i = 0; i < plan->file_names.count; i++) {
        SCOPED(Buf) text = {0};
        const char *rest = plan->file_texts.data[i];
        if (starts_with(rest, PLAN_LINK)) {
            AUTO_FREE char *path = path_join(folder, plan->file_names.data[i]);
            if (!make_link(rest + strlen(PLAN_LINK), path))
                return error_errno(error, "cannot make %s", path);
            continue;
        }
        for (const char *mark; (mark = strstr(rest, PLAN_SETTINGS));
             rest = mark + strlen(PLAN_SETTINGS))
            buf_printf(&text, "%.*s%s", (int)(mark - rest), rest, folder);
        buf_puts(&text, rest);
        if (!file_create(folder, plan->file_names.data[i], buf_str(&text),
                         starts_with(buf_text(&text), "#!") ? 0555 : 0444, error))
            return false;
    }
    return true;
}
