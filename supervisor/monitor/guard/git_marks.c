/* What must be known of a repository after the sandbox has gone: each URL that it put into a
 * config, so that the user's keys are never used for that (see protocol/ipc/git.h), and the ways
 * that `.git` files lead. */
#include "protocol/ipc/git.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"
#include "supervisor/monitor/guard/parts.h"

#include <fcntl.h>
#include <unistd.h>

/* The number is the format's version. */
#define WAYS "git-ways-1"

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

static char *way_mark(const char *path) {
    return xprintf(WAYS "/%s", digest_of(str(path)).hex);
}

bool git_way_is_marked(const Guard *guard, const char *path) {
    AUTO_FREE char *mark = way_mark(path);
    return fstatat(guard->shared, mark, &(struct stat){0}, 0) == 0;
}

/* From `.git` down no link may be made anyway, and a watched folder itself cannot be moved. */
bool git_way_mark(const Guard *guard, const char *git_folder) {
    AUTO_FREE char *way = xstrdup(git_folder);
    char *own = strstr(way, "/.git/");
    if (own)
        *own = '\0';
    for (; *way && guard_watches(guard, way) && !list_has(strings_list(&guard->watched), way);
         *strrchr(way, '/') = '\0') {
        if (git_way_is_marked(guard, way))
            continue;
        AUTO_FREE char *mark = way_mark(way);
        mkdirat(guard->shared, WAYS, 0700);
        AUTO_CLOSE int fd = openat(guard->shared, mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0)
            return false;
    }
    return true;
}
