/* Notes each URL that a sandbox puts into a repository's config, so that the user's keys are never
 * used for it: see protocol/ipc/git.h. */
#include "protocol/ipc/git.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"
#include "supervisor/monitor/guard/parts.h"

/* The next URL, or URL rule, as it is marked. NULL at the end. */
static char *next_url(GitConfigReader *reader) {
    while (gitconfig_next(reader)) {
        const char *key = buf_text(&reader->key), *value = buf_text(&reader->value);
        if (list_has(LIST("remote.url", "remote.pushurl", "submodule.url"), key))
            return xstrdup(value);
        if (list_has(LIST("url.insteadof", "url.pushinsteadof"), key))
            return xprintf(GIT_RULE_MARK, buf_text(&reader->subsection), value);
    }
    return NULL;
}

bool git_marks_put(const Guard *guard, const char *real_folder, Str old, Str text) {
    SCOPED(GitConfigReader) before = {0};
    SCOPED(GitConfigReader) after = {0};
    SCOPED(Map) had = {0};
    bool marked = true;
    gitconfig_open_text(&before, old);
    gitconfig_open_text(&after, text);
    for (char *url; (url = next_url(&before)); free(url))
        map_put(&had, str(url), &had);
    for (char *url; marked && (url = next_url(&after)); free(url))
        marked = map_get(&had, str(url)) || git_mark_put(guard->shared, real_folder, url);
    return marked;
}
