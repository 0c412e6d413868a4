#include "supervisor/launcher/enforce/aside.h"

#include "protocol/base/digest.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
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

static bool is_like(const char *path, const char *pattern) {
    return fnmatch(pattern, path, 0) == 0;
}

/* What git makes for a new repository, submodule or worktree runs nothing, and is read-only from
 * the next launch on. A second name for such a file would stay writable. */
static bool is_fresh_from_git(const char *path, const struct stat *status) {
    SCOPED(Buf) text = {0};
    AUTO_FREE char *folder = path_parent(path);
    const bool in_module = is_like(folder, "*/.git/modules/*");
    const bool in_repository = in_module || path_ends_with(folder, "/.git");
    if (in_repository && path_ends_with(path, "/hooks"))
        return S_ISDIR(status->st_mode) && holds_only_samples(path);
    if (!S_ISREG(status->st_mode) || status->st_nlink != 1)
        return false;
    if (in_repository && path_ends_with(path, "/config"))
        return gitconfig_is_inert(path, in_module ? path_name(folder) : NULL);
    if (is_like(path, "*/worktrees/*/commondir"))
        return read_regular(path, KIB, &text) && str_equal(buf_str(&text), str("../..\n"));
    return is_like(path, "*/worktrees/*/gitdir");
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

typedef struct Sweep {
    const Plan *plan;
    Strings *set_aside;
    Error *error;
} Sweep;

/* Sets `path` aside if it is the `last` step, or would send the way elsewhere. Otherwise `folder`
 * moves into it. `folder` becomes -1 where the way ends. */
static bool step_into(const Sweep *sweep, int *folder, const char *path, bool last) {
    const Plan *plan = sweep->plan;
    const char *name = path_name(path);
    AUTO_CLOSE int parent = steal_fd(folder);
    struct stat status;
    /* What lies under a mount was not the command's doing. */
    if (path_within_any(path, strings_list(&plan->readonly)) ||
        path_within_any(path, strings_list(&plan->hidden)))
        return true;
    AUTO_CLOSE int next = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (next < 0 && reopen(parent))
        next = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (next < 0 || fstat(next, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR ||
               error_errno(sweep->error, "cannot look for %s", path);
    /* A `.git` file redirects git just as a link does. */
    if (!last && !S_ISLNK(status.st_mode) && (S_ISDIR(status.st_mode) || !streq(name, ".git"))) {
        *folder = steal_fd(&next);
        return true;
    }
    return list_has(strings_list(&plan->pinned), path) ||
           (last && is_fresh_from_git(path, &status)) ||
           move_aside(parent, path, sweep->set_aside, sweep->error);
}

static bool list_matches(int folder, const char *pattern, Strings *names) {
    AUTO_FREE char *path = xprintf("/proc/self/fd/%d", folder);
    DIR *entries = opendir(path);
    if (!entries && reopen(folder))
        entries = opendir(path);
    if (!entries)
        return errno == ENOTDIR;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (!list_has(LIST(".", ".."), entry->d_name) && is_like(entry->d_name, pattern))
            strings_add(names, entry->d_name);
    closedir(entries);
    return true;
}

static bool sweep_matches(const Sweep *sweep, int folder, const char *path, const char *pattern) {
    const char *rest = strchrnul(pattern, '/');
    AUTO_FREE char *part = str_dup((Str){pattern, (size_t)(rest - pattern)});
    SCOPED(Strings) names = {0};
    bool ok = list_matches(folder, part, &names) ||
              error_errno(sweep->error, "cannot look into %s", path);
    LIST_EACH (name, strings_list(&names)) {
        AUTO_FREE char *step = path_join(path, name);
        AUTO_CLOSE int next = fcntl(folder, F_DUPFD_CLOEXEC, 0);
        ok &= step_into(sweep, &next, step, !*rest) &&
              (next < 0 || sweep_matches(sweep, next, step, rest + 1));
    }
    return ok;
}

/* Walks down from the allowed path and follows no link: there was none on the way before the
 * command. */
static bool sweep_one(const Sweep *sweep, const char *allowed_path, const char *path,
                      const char *below) {
    AUTO_CLOSE int folder = open_real(allowed_path, O_PATH);
    if (folder < 0)
        return errno == ENOENT || error_errno(sweep->error, "cannot look into %s", allowed_path);
    for (const char *end = path + strlen(allowed_path); *end && folder >= 0;) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *step = str_dup((Str){path, (size_t)(end - path)});
        if (!step_into(sweep, &folder, step, !*end && !*below))
            return false;
    }
    return folder < 0 || !*below || sweep_matches(sweep, folder, path, below);
}

bool aside_sweep(const Plan *plan, Strings *set_aside, Error *error) {
    const Sweep sweep = {plan, set_aside, error};
    bool ok = true;
    for (size_t i = 0; i < plan->absent.count; i++) {
        const char *allowed_path = plan_writable(plan, plan->absent.data[i]);
        if (allowed_path)
            ok &= sweep_one(&sweep, allowed_path, plan->absent.data[i], plan->below.data[i]);
    }
    return ok;
}
