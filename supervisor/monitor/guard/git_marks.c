/* Notes each URL that a sandbox puts into a repository's config, so that the user's keys are never
 * used for it: see protocol/ipc/git.h. */
#include "protocol/ipc/git.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"
#include "supervisor/monitor/guard/parts.h"

static bool next_url(GitConfigReader *reader) {
    while (gitconfig_next(reader))
        if (list_has(LIST("remote.url", "remote.pushurl", "submodule.url"), buf_text(&reader->key)))
            return true;
    return false;
}

bool git_marks_put(const Guard *guard, const char *real_folder, Str old, Str text) {
    SCOPED(GitConfigReader) before = {0};
    SCOPED(GitConfigReader) after = {0};
    SCOPED(Map) had = {0};
    for (gitconfig_open_text(&before, old); next_url(&before);)
        map_put(&had, buf_str(&before.value), &had);
    for (gitconfig_open_text(&after, text); next_url(&after);)
        if (!map_get(&had, buf_str(&after.value)) &&
            !git_mark_put(guard->shared, real_folder, buf_text(&after.value)))
            return false;
    return true;
}
