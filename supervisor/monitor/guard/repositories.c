/*
 * A repository's settings can name any path: a folder of hooks, another config, a filter. So each
 * change is held against the repositories above it. They are found by one look for each folder, and
 * remembered briefly, since a person may change them at any time.
 */
#include "protocol/base/clock.h"
#include "protocol/config/pattern.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"
#include "supervisor/launcher/plan/trace.h"
#include "supervisor/monitor/guard/parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#define REMEMBERED_MS 200
#define MAX_FOLDERS 4096
#define MAX_CONFIG_FILES 256
#define MAX_NAMED 4096

/* clang-format off */
static const List hook_names = LIST(
    "applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit",
    "prepare-commit-msg", "commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge",
    "pre-push", "pre-receive", "update", "proc-receive", "post-receive", "post-update",
    "reference-transaction", "push-to-checkout", "pre-auto-gc", "post-rewrite",
    "sendemail-validate", "fsmonitor-watchman", "post-index-change");
/* Git runs these commands in the course of its everyday work, at the top of the work tree. */
static const List command_keys = LIST(
    "core.fsmonitor", "core.editor", "core.pager", "core.sshcommand", "core.askpass",
    "core.gitproxy", "sequence.editor", "filter.clean", "filter.smudge", "filter.process",
    "diff.external", "diff.command", "diff.textconv", "merge.driver", "gpg.program",
    "credential.helper", "hook.command", "mergetool.cmd", "difftool.cmd", "trailer.cmd",
    "trailer.command", "interactive.difffilter", "remote.uploadpack", "remote.receivepack");
/* clang-format on */

typedef struct Named {
    char *path;
    const char *by;
} Named;

typedef struct Repository {
    char *top;
    char *main; /* of a linked work tree: the top of the main one */
    VEC(Named) named;
    size_t configs;
    bool unknown;
    struct Repository *outer;
} Repository;

struct Repositories {
    uint64_t read_at;
    Map folders; /* to the innermost Repository that holds each, or `none` */
    VEC(Repository *) all;
    Repository none;
    const Repository *of_workspace;
};

/* Names the file that `spelt` leads to, and each link on the way. Returns the file's real path. */
static char *add_named(const Guard *guard, Repository *repository, const char *folder,
                       const char *spelt, const char *by) {
    AUTO_FREE char *whole =
        path_is_in_home(spelt) ? path_with_home(spelt, guard->home) : path_join(folder, spelt);
    SCOPED(Trace) trace = {0};
    trace_path(&trace, whole);
    if (!path_within(repository->top, trace.path) && !path_within(guard->workspace, trace.path))
        strings_add(&trace.links, trace.path);
    LIST_EACH (path, strings_list(&trace.links))
        if (guard_watches(guard, path))
            vec_push(&repository->named, (Named){xstrdup(path), by});
    repository->unknown |= repository->named.count > MAX_NAMED;
    return steal(&trace.path);
}

/* Hooks are often links to scripts that the project tracks. */
static void add_linked_hooks(const Guard *guard, Repository *repository, const char *hooks) {
    DIR *folder = opendir(hooks);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat status;
        if (list_has(hook_names, entry->d_name) &&
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISLNK(status.st_mode))
            free(add_named(guard, repository, hooks, entry->d_name, "a link among the hooks"));
    }
    if (folder)
        closedir(folder);
}

static void add_hooks(const Guard *guard, Repository *repository, const char *spelt) {
    AUTO_FREE char *hooks = add_named(guard, repository, repository->top, spelt, "core.hooksPath");
    if (!path_within(repository->top, hooks) && !path_within(guard->workspace, hooks))
        add_linked_hooks(guard, repository, hooks);
    else /* the folder holds all the work too */
        LIST_EACH (name, hook_names)
            free(add_named(guard, repository, hooks, name, "core.hooksPath"));
}

static bool has_file(const char *top, const char *word) {
    AUTO_FREE char *path = top ? path_join(top, word) : NULL;
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* The program, if it is given by a path, and each other word that names a file: its script. */
static void add_command(const Guard *guard, Repository *repository, const char *key,
                        const char *command) {
    AUTO_FREE char *words = xstrdup(command);
    bool first = true;
    for (char *rest = words, *word; (word = strsep(&rest, " \t\n\"';&|!"));) {
        if (!*word)
            continue;
        if (first ? strchr(word, '/') != NULL
                  : has_file(repository->top, word) || has_file(repository->main, word))
            free(add_named(guard, repository, repository->top, word, key));
        first = false;
    }
}

/* An include counts whatever its condition: a sandbox can choose the branch. */
static void read_config(const Guard *guard, Repository *repository, const char *spelt) {
    SCOPED(GitConfigReader) reader = {0};
    SCOPED(Trace) trace = {0};
    AUTO_FREE char *folder = path_parent(spelt);
    if (repository->configs++ >= MAX_CONFIG_FILES || !trace_path(&trace, spelt) ||
        !gitconfig_open(&reader, trace.path)) {
        repository->unknown |= trace.problem == EACCES && guard_watches(guard, spelt);
        return;
    }
    if (trace.links.count)
        free(add_named(guard, repository, folder, spelt, "a link in the place of the config"));
    while (!repository->unknown && gitconfig_next(&reader)) {
        const char *key = buf_text(&reader.key), *value = buf_text(&reader.value);
        if (streq(key, "core.hookspath")) {
            add_hooks(guard, repository, value);
        } else if (*value && (streq(key, "include.path") || streq(key, "includeif.path"))) {
            AUTO_FREE char *included = add_named(guard, repository, folder, value, "include.path");
            read_config(guard, repository, included);
        }
        LIST_EACH (known, command_keys)
            if (streq(key, known))
                add_command(guard, repository, known, value);
        if (starts_with(key, "alias.") && value[0] == '!')
            add_command(guard, repository, "an alias", value);
        else if (starts_with(key, "pager."))
            add_command(guard, repository, "a pager", value);
    }
}

/* A worktree's record counts as one before its `commondir` is there, and after that has gone. */
static void read_git_folder(const Guard *guard, Repository *repository, const char *own) {
    AUTO_FREE char *above = path_parent(own);
    AUTO_FREE char *common = git_read_pointer(own, "commondir", "")
                                 ?: is_named(above, "worktrees") ? path_parent(above)
                                                                 : xstrdup(own);
    if (!repository->main && !streq(own, common) && is_named(common, ".git"))
        repository->main = path_parent(common);
    AUTO_FREE char *config = path_join(common, "config");
    AUTO_FREE char *of_worktree = path_join(own, "config.worktree");
    AUTO_FREE char *hooks = path_join(common, "hooks");
    struct stat status;
    read_config(guard, repository, config);
    read_config(guard, repository, of_worktree);
    if (lstat(hooks, &status) == 0 && S_ISLNK(status.st_mode))
        free(add_named(guard, repository, common, "hooks", "a link in the place of the hooks"));
    add_linked_hooks(guard, repository, hooks);
}

/* `spelt` is what its `.git` file says. Moved to another depth and back, a submodule is led astray
 * for a while, so every folder that it could be led to counts. */
static void read_repository(const Guard *guard, Repository *repository, const char *spelt) {
    AUTO_FREE char *own = path_as_spelt(spelt, repository->top, "/");
    read_git_folder(guard, repository, own);
    LIST_EACH (start, starts_with(spelt, "../") ? LIST(repository->top, guard->workspace) : NULL) {
        AUTO_FREE char *folder = xstrdup(start);
        for (; *folder; *strrchr(folder, '/') = '\0') {
            AUTO_FREE char *other = path_join(folder, after_climbing(spelt));
            if (!streq(other, own) && may_have(folder, after_climbing(spelt)))
                read_git_folder(guard, repository, other);
        }
    }
    LIST_EACH (name, strings_list(&guard->hook_names))
        add_hooks(guard, repository, name);
}

static char *read_dot_git(const char *top) {
    AUTO_FREE char *path = path_join(top, ".git");
    SCOPED(Buf) text = {0};
    if (!read_regular(path, PATH_MAX, &text) || !starts_with(buf_text(&text), "gitdir: "))
        return steal(&path);
    text.data[strcspn(text.data, "\r\n")] = '\0';
    return xstrdup(text.data + strlen("gitdir: "));
}

static void repository_clear(Repository *repository) {
    VEC_EACH (named, &repository->named)
        free(named->path);
    vec_clear(&repository->named);
    free(repository->top);
    free(repository->main);
}
DEFINE_SCOPED(Repository, repository_clear)

char *repositories_find_waiting(const Guard *guard, const char *top, const char *spelt) {
    SCOPED(Repository) repository = {xstrdup(top)};
    read_repository(guard, &repository, spelt);
    VEC_EACH (named, &repository.named)
        if (path_within(named->path, top) && may_have(top, path_after(named->path, top)))
            return xstrdup(named->path);
    return repository.unknown ? xstrdup("files that Postern cannot read") : NULL;
}

/* Only by the usual name, which spares every other folder a second look. */
static char *bare_repository_at(Str folder) {
    const Str ending = str(".git");
    if (folder.len <= ending.len || folder.data[folder.len - ending.len - 1] == '/' ||
        !str_equal((Str){folder.data + folder.len - ending.len, ending.len}, ending))
        return NULL;
    AUTO_FREE char *path = str_dup(folder);
    return may_have(path, "objects") ? steal(&path) : NULL;
}

static Repository *find_repository(Guard *guard, Str folder) {
    Repositories *known = guard->repositories;
    if (!folder.len)
        return &known->none;
    Repository *found = map_get(&known->folders, folder);
    if (found)
        return found;
    const char *slash = memrchr(folder.data, '/', folder.len);
    found = find_repository(guard, (Str){folder.data, (size_t)(slash - folder.data)});
    AUTO_FREE char *dot_git = xprintf("%.*s/.git", STR_FORMAT(folder));
    struct stat status;
    const bool exists = lstat(dot_git, &status) == 0;
    const bool is_closed = !exists && errno == EACCES;
    AUTO_FREE char *bare = exists ? NULL : bare_repository_at(folder);
    if (bare) {
        Repository *inner = *vec_push(&known->all, NEW(Repository));
        *inner = (Repository){xstrdup(bare), .outer = found};
        read_repository(guard, inner, bare);
        found = inner;
    }
    /* A sandbox could close a folder, and go on writing from a working folder below it. */
    if (exists || (is_closed && guard_watches(guard, dot_git))) {
        Repository *inner = *vec_push(&known->all, NEW(Repository));
        *inner = (Repository){str_dup(folder), .unknown = !exists, .outer = found};
        AUTO_FREE char *spelt = read_dot_git(inner->top);
        if (exists)
            read_repository(guard, inner, spelt);
        found = inner;
    }
    map_put(&known->folders, folder, found);
    return found;
}

static const Repository *find_above(Guard *guard, const char *path) {
    if (!guard->repositories) {
        guard->repositories = NEW(Repositories);
        guard->repositories->read_at = clock_ms();
        guard->repositories->of_workspace =
            find_repository(guard, streq(guard->workspace, "/") ? str("") : str(guard->workspace));
    }
    return find_repository(guard, (Str){path, (size_t)(strrchr(path, '/') - path)});
}

static bool find_named(const Repository *repository, const char *path, bool or_above,
                       NamedPath *found) {
    for (; repository->top; repository = repository->outer) {
        VEC_EACH (named, &repository->named)
            if (path_within(path, named->path) || (or_above && path_within(named->path, path))) {
                *found = (NamedPath){repository->top, named->by, repository->main};
                return true;
            }
    }
    return false;
}

bool repositories_name(Guard *guard, const char *path, bool or_above, NamedPath *named) {
    const Repository *innermost = find_above(guard, path);
    const Repository *of_workspace = guard->repositories->of_workspace;
    if (find_named(of_workspace, path, or_above, named) ||
        (innermost != of_workspace && find_named(innermost, path, or_above, named)))
        return true;
    for (const Repository *repository = innermost; repository->top; repository = repository->outer)
        if (repository->unknown) {
            *named = (NamedPath){repository->top, .unknown = true};
            return true;
        }
    return false;
}

const char *repositories_top(Guard *guard, const char *path) {
    return find_above(guard, path)->top;
}

void repositories_expire(Guard *guard, bool at_once) {
    Repositories *known = guard->repositories;
    if (!known || (!at_once && known->folders.count < MAX_FOLDERS &&
                   clock_ms() - known->read_at < REMEMBERED_MS))
        return;
    VEC_EACH (repository, &known->all) {
        repository_clear(*repository);
        free(*repository);
    }
    vec_clear(&known->all);
    map_clear(&known->folders);
    free(steal(&guard->repositories));
}
