#include "supervisor/sandbox/aside.h"

#include "protocol/runtime/digest.h"
#include "supervisor/sandbox/gitconfig.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

/* A command cannot keep what it made by closing the folder behind it. */
static bool reopen(int folder) {
    AUTO_FREE char *path = xprintf("/proc/self/fd/%d", folder);
    struct stat status;
    return errno == EACCES && fstat(folder, &status) == 0 &&
           chmod(path, (status.st_mode & ALLPERMS) | S_IRWXU) == 0;
}

static bool holds_only_samples(const char *hooks) {
    DIR *folder = opendir(hooks);
    bool inert = folder != NULL;
    for (const struct dirent *entry; inert && (entry = readdir(folder));)
        inert =
            list_has(LIST(".", ".."), entry->d_name) || path_ends_with(entry->d_name, ".sample");
    if (folder)
        closedir(folder);
    return inert;
}

/* What `git init` makes runs nothing, and is read-only from the next launch on. A second name for
 * the config would stay writable. */
static bool is_fresh_from_git(const char *path, const struct stat *status) {
    if (path_ends_with(path, "/.git/hooks"))
        return S_ISDIR(status->st_mode) && holds_only_samples(path);
    return path_ends_with(path, "/.git/config") && status->st_nlink == 1 &&
           gitconfig_is_inert(path);
}

static bool move_aside(int folder, const char *path, Strings *set_aside, Error *error) {
    char mark[9];
    random_hex(mark, sizeof(mark));
    const char *name = path_name(path);
    AUTO_FREE char *aside = xprintf("%.200s.set-aside-%s", name, mark);
    if (renameat(folder, name, folder, aside) < 0 &&
        (!reopen(folder) || renameat(folder, name, folder, aside) < 0))
        return error_errno(error, "cannot set aside %s, which the command made", path);
    strings_add(set_aside, path);
    return true;
}

/* Walks down from the grant and follows no link: there was none on the way before the command. */
static bool sweep_one(const char *grant, const char *path, Strings *set_aside, Error *error) {
    AUTO_CLOSE int folder = open_real(grant, O_PATH);
    for (const char *end = path + strlen(grant); *end && folder >= 0;) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *step = str_dup((Str){path, (size_t)(end - path)});
        const char *name = path_name(step);
        struct stat status;
        AUTO_CLOSE int next = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0 && reopen(folder))
            next = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0 || fstat(next, &status) < 0)
            break;
        if (!*end)
            return is_fresh_from_git(step, &status) || move_aside(folder, step, set_aside, error);
        /* A `.git` file redirects git just as a link does. */
        if (S_ISLNK(status.st_mode) || (!S_ISDIR(status.st_mode) && streq(name, ".git")))
            return move_aside(folder, step, set_aside, error);
        close_fd(&folder);
        folder = steal_fd(&next);
    }
    return errno == ENOENT || errno == ENOTDIR || error_errno(error, "cannot look for %s", path);
}

bool aside_sweep(const Plan *plan, Strings *set_aside, Error *error) {
    bool ok = true;
    LIST_EACH (path, strings_list(&plan->absent)) {
        const char *grant = plan_writable(plan, path);
        /* What lies under a mount was not the command's doing. */
        if (grant && !path_within_any(path, strings_list(&plan->readonly)) &&
            !path_within_any(path, strings_list(&plan->hidden)))
            ok &= sweep_one(grant, path, set_aside, error);
    }
    return ok;
}
