/*
 * A *git folder* is where a repository keeps its config and hooks. Git knows one by what is in it,
 * whatever its name, so a sandbox may not make a folder into one that would run something either.
 */
#include "protocol/config/pattern.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"
#include "supervisor/monitor/guard/git_config.h"
#include "supervisor/monitor/guard/parts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#define COMMONDIR_TEXT "../..\n"
#define SYSTEM_TEMPLATES "/usr/share/git-core/templates"

static void ask(Check *check, const char *path, const char *why) {
    check_object(check, STANCE_ASK, path, "%s", why);
}

static bool has_or_gets(const char *folder, const char *name, const char *coming) {
    return (coming && strcasecmp(coming, name) == 0) || may_have(folder, name);
}

/* By what is in it, with the name `coming` too. A worktree asks no HEAD of the folder above it. */
static bool looks_like_git_folder(const char *folder, const char *coming) {
    if (has_or_gets(folder, "objects", coming) && has_or_gets(folder, "refs", coming) &&
        (has_or_gets(folder, "HEAD", coming) || has_or_gets(folder, "worktrees", coming)))
        return true;
    return has_or_gets(folder, "commondir", coming) && has_or_gets(folder, "HEAD", coming);
}

static bool is_git_folder(const char *folder);

/* Whether it lies where a git folder keeps those of its submodules, whose names may have slashes.
 */
static bool is_among_modules(const char *path) {
    if (!strcasestr(path, "/modules/"))
        return false;
    AUTO_FREE char *at = xstrdup(path);
    for (char *slash = strrchr(at, '/'); slash != at;) {
        const bool is_modules = strcasecmp(slash, "/modules") == 0;
        *slash = '\0';
        if (is_named(at, ".git") || looks_like_git_folder(at, NULL))
            return is_modules;
        slash = strrchr(at, '/');
    }
    return false;
}

/* The *record* of a linked worktree. */
static bool is_record(const char *folder) {
    AUTO_FREE char *worktrees = path_parent(folder);
    AUTO_FREE char *above = path_parent(worktrees);
    return is_named(worktrees, "worktrees") && is_git_folder(above);
}

static bool is_git_folder(const char *folder) {
    return is_named(folder, ".git") || looks_like_git_folder(folder, NULL) ||
           (!is_named(folder, "modules") && is_among_modules(folder)) || is_record(folder);
}

static bool lies_in_git_folder(const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    return is_git_folder(folder);
}

/* Where `path` has the part `name` of a git folder, from the slash before it. NULL if nowhere. */
static const char *find_part(const char *path, const char *name) {
    const size_t length = strlen(name);
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        if (strncasecmp(slash + 1, name, length) != 0 ||
            (slash[length + 1] && slash[length + 1] != '/'))
            continue;
        AUTO_FREE char *folder = str_dup((Str){path, (size_t)(slash - path)});
        if (is_git_folder(folder))
            return slash;
    }
    return NULL;
}

static bool is_config(const char *path) {
    return is_named(path, "config") || is_named(path, "config.worktree");
}

/* The repository of the workspace or of a grant, or a git folder that is granted by itself. */
static bool is_outermost(const Guard *guard, const char *git_folder) {
    AUTO_FREE char *top = path_parent(git_folder);
    AUTO_FREE char *own = git_read_pointer(guard->workspace, ".git", "gitdir: ");
    const List watched = strings_list(&guard->watched);
    return list_has(watched, git_folder) || (own && streq(own, git_folder)) ||
           (is_named(git_folder, ".git") &&
            (streq(top, guard->workspace) || list_has(watched, top)));
}

char *git_read_pointer(const char *folder, const char *name, const char *label) {
    AUTO_FREE char *path = path_join(folder, name);
    SCOPED(Buf) text = {0};
    if (!read_regular(path, PATH_MAX, &text) || !text.len || !starts_with(text.data, label))
        return NULL;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    return path_as_spelt(text.data + strlen(label), folder, "/");
}

/* ---- Configs ---- */

typedef struct ConfigPlace {
    const Guard *guard;
    const char *path;
} ConfigPlace;

static char *remote_key(const char *config, const char *name) {
    return xprintf("remote %s of %s", name, config);
}

static bool is_own_remote(const void *context, const char *name) {
    const ConfigPlace *place = context;
    AUTO_FREE char *key = remote_key(place->path, name);
    return guard_has_made(place->guard, key);
}

/* Whether ".." comes only at the start, so that no link can change what it means. */
static bool climbs_only_first(const char *path) {
    return !path_climbs(after_climbing(path)) && path[0] != '~';
}

/* A submodule's work tree is the folder that points back at it. */
static bool is_work_tree(const void *context, const char *value) {
    const ConfigPlace *place = context;
    AUTO_FREE char *folder = path_parent(place->path);
    AUTO_FREE char *top = path_as_spelt(value, folder, "/");
    AUTO_FREE char *back = git_read_pointer(top, ".git", "gitdir: ");
    return climbs_only_first(value) && back && streq(back, folder) &&
           guard_watches(place->guard, top) &&
           !protections_find_below(place->guard->protections, top, true).kind;
}

char *git_config_objection(const Guard *guard, const char *path, Str old, Str text) {
    return git_config_compare(old, text,
                              &(GitConfigContext){!is_named(path, "config"), is_own_remote,
                                                  is_work_tree, &(ConfigPlace){guard, path}});
}

void git_config_accepted(Guard *guard, const char *path, Str old, Str text) {
    SCOPED(Strings) names = {0};
    git_config_new_remotes(old, text, &names);
    LIST_EACH (name, strings_list(&names)) {
        AUTO_FREE char *key = remote_key(path, name);
        guard_remember(guard, key);
    }
    repositories_expire(guard, true);
}

static bool is_anything(const void *context UNUSED, const char *value UNUSED) {
    return true;
}

/* Whether nothing but a repository's plain settings would go with it. */
static bool is_plain_config(const char *path) {
    SCOPED(Buf) text = {0};
    if (!read_regular(path, GITCONFIG_MAX_BYTES, &text))
        return false;
    AUTO_FREE char *objection = git_config_compare(
        str(""), buf_str(&text), &(GitConfigContext){false, is_anything, is_anything});
    return !objection;
}

/* Whether it can be changed by no other name, and through no descriptor. */
static bool is_sole(const char *path) {
    AUTO_CLOSE int fd = open_real(path, O_RDONLY | O_NONBLOCK);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_nlink == 1 &&
           fd_writers(fd) == WRITERS_NONE;
}

/* The ordinary file at `from` is to be the config at `path`. */
static void adopt_config(Check *check, const char *path, const char *from) {
    SCOPED(Buf) text = {0};
    if (!is_sole(from) || !read_regular(from, GITCONFIG_MAX_BYTES, &text)) {
        ask(check, path,
            "it would become a repository's config, and is no closed file of one name");
        return;
    }
    AUTO_FREE char *objection = git_config_objection(check->guard, path, str(""), buf_str(&text));
    AUTO_FREE char *folder = path_parent(from);
    if (!git_marks_put(check->guard, folder, str(""), buf_str(&text)) && !objection)
        objection = xstrdup(UNMARKED);
    if (objection)
        check_object(check, STANCE_ASK, path, "as a repository's config it would %s", objection);
    else if (!check->objection.stance)
        git_config_accepted(check->guard, path, str(""), buf_str(&text));
}

/* Git writes NAME.lock and renames it. */
static void replace_config(Check *check, const char *path, const char *lock) {
    Intent *intent = &check->guard->intent;
    if (!read_regular(lock, GITCONFIG_MAX_BYTES, &intent->text) ||
        (check->change->at.exists && !read_regular(path, GITCONFIG_MAX_BYTES, &intent->old))) {
        ask(check, path, "it is a repository's config, and cannot be compared with the new one");
        return;
    }
    AUTO_FREE char *objection =
        git_config_objection(check->guard, path, buf_str(&intent->old), buf_str(&intent->text));
    intent->seals = true;
    intent->remembers = !check->change->at.exists;
    /* The digest ties an approval to this content. */
    if (objection)
        check_object(check, STANCE_ASK, path,
                     "it would %s, which is no plain setting of git's (content %.16s)", objection,
                     digest_of(buf_str(&intent->text)).hex);
}

static void config_arrives(Check *check, const char *path, const Arrival *arrival) {
    Intent *intent = &check->guard->intent;
    AUTO_FREE char *lock = xprintf("%s.lock", path);
    /* Copiers open it so, and libraries write a new repository's directly. */
    if (arrival->opened && !check->change->at.exists &&
        (check->change->flags & O_EXCL || path_ends_with(path, "/.git/config"))) {
        intent->draft = DRAFT_CONFIG;
        intent->remembers = true;
    } else if (arrival->type == S_IFREG && arrival->in_folder) {
        adopt_config(check, path, arrival->from);
    } else if (check->change->kind == CHANGE_RENAME && streq(arrival->from, lock)) {
        replace_config(check, path, lock);
    } else {
        ask(check, path,
            "it is a repository's config, whose plain settings `git config` can change");
    }
}

/* ---- Pointers ---- */

/* NULL unless it is the one line that git writes. */
static char *read_pointer_text(Str text) {
    AUTO_FREE char *line = str_dup(text);
    const size_t length = strcspn(line, "\r\n");
    if (!starts_with(line, "gitdir: ") || length + 1 != text.len || line[length] != '\n')
        return NULL;
    line[length] = '\0';
    return xstrdup(line + strlen("gitdir: "));
}

/* It must lead to a git folder that is guarded, and go on doing so. A submodule's may be yet to
 * come. A way that climbs to a `.git` is guarded wherever the file is moved; any other is pinned.
 */
char *git_pointer_objection(const Guard *guard, const char *path, Str old, Buf *text) {
    AUTO_FREE char *top = path_parent(path);
    AUTO_FREE char *before = read_pointer_text(old);
    AUTO_FREE char *spelt = read_pointer_text(buf_str(text));
    AUTO_FREE char *folder = path_as_spelt(spelt ?: "/", top, "/");
    AUTO_CLOSE int real = open_real(folder, O_PATH | O_DIRECTORY);
    if ((real < 0 && errno != ENOENT) || !spelt || !climbs_only_first(spelt) ||
        !guard_watches(guard, folder) || (!is_record(folder) && !is_among_modules(folder)))
        return xstrdup("send git to a folder that is no worktree's or submodule's here");
    const bool climbs_to_git = starts_with(after_climbing(spelt), ".git/");
    const bool stays = before && (climbs_to_git || spelt[0] == '/') &&
                       streq(after_climbing(before), after_climbing(spelt));
    AUTO_FREE char *waiting = stays ? NULL : repositories_find_waiting(guard, top, spelt);
    if (waiting)
        return xprintf("have git run or obey %s", waiting);
    if (climbs_to_git)
        return NULL;
    buf_clear(text);
    buf_printf(text, "gitdir: %s\n", folder);
    return git_way_mark(guard, folder)
               ? NULL
               : xstrdup("lead to another repository, and Postern cannot note that in its state "
                         "folder");
}

static void dot_git_arrives(Check *check, const char *path, const Arrival *arrival) {
    Guard *guard = check->guard;
    const Change *change = check->change;
    AUTO_FREE char *top = path_parent(path);
    const bool is_new_tree = !arrival->from && !change->at.exists &&
                             !streq(top, guard->workspace) && places_can_start_tree(guard, top);
    guard->intent.unsettles = true;
    if (arrival->opened && (is_new_tree || !is_outermost(guard, path)) &&
        (!change->at.exists ||
         (change->flags & O_TRUNC && read_regular(path, PATH_MAX, &guard->intent.old))))
        guard->intent.draft = DRAFT_POINTER;
    else if (arrival->type != S_IFDIR)
        ask(check, path, "it tells git which folder's config and hooks to use");
    LIST_EACH (hooks, strings_list(&guard->hook_names))
        if (!change->at.exists && hooks[0] != '/' && !path_climbs(hooks) && may_have(top, hooks))
            ask(check, path, "by your core.hooksPath, the new repository would have hooks");
    guard->intent.starts_work_tree = is_new_tree;
}

static void commondir_arrives(Check *check, const char *path, const Arrival *arrival) {
    Intent *intent = &check->guard->intent;
    AUTO_FREE char *folder = path_parent(path);
    if (!arrival->opened || check->change->at.exists || !is_record(folder)) {
        ask(check, path, "it tells git which folder's config and hooks to use");
        return;
    }
    intent->draft = DRAFT_COPY;
    buf_puts(&intent->text, COMMONDIR_TEXT);
}

/* ---- Hooks ---- */

static bool is_sample(const char *path, mode_t type) {
    return type == S_IFREG && path_ends_with(path, ".sample");
}

/* `tail` starts at "/hooks/". `git init` copies the user's templates, and `cp -r` the project. */
static bool copies_a_hook(Check *check, const char *tail) {
    AUTO_FREE char *system = xprintf(SYSTEM_TEMPLATES "%s", tail);
    AUTO_FREE char *own = xprintf("/.git%s", tail);
    LIST_EACH (templates, strings_list(&check->guard->templates)) {
        AUTO_FREE char *original = xprintf("%s%s", templates, tail);
        if (places_take_copy(check, original))
            return true;
    }
    return places_take_copy(check, system) || places_copy_from_top(check, own);
}

static bool holds_only_samples(const char *hooks) {
    DIR *folder = fdopendir(open_real(hooks, O_RDONLY | O_DIRECTORY));
    bool inert = folder != NULL;
    for (const struct dirent *entry; inert && (entry = readdir(folder));)
        inert = list_has(LIST(".", ".."), entry->d_name) || is_sample(entry->d_name, S_IFREG);
    if (folder)
        closedir(folder);
    return inert;
}

/* The arrival at `path` may be the last thing that its folder lacked for git to take it. */
static void check_completion(Check *check, const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    if (!looks_like_git_folder(folder, path_name(path)) || is_git_folder(folder))
        return;
    AUTO_FREE char *hooks = path_join(folder, "hooks");
    if (has_or_gets(folder, "commondir", path_name(path)) ||
        (may_have(folder, "hooks") && !holds_only_samples(hooks)))
        ask(check, path, "it would make its folder a repository that has hooks");
    LIST_EACH (name, LIST("config", "config.worktree")) {
        AUTO_FREE char *config = path_join(folder, name);
        if (may_have(folder, name))
            adopt_config(check, config, config);
    }
}

/* ---- Worktrees ---- */

/* Git would take a worktree that the sandbox cannot see for deleted, and prune its index and log.
 * It does lock and shorten every worktree's log. */
static void check_record(Check *check, const char *path) {
    const Guard *guard = check->guard;
    const char *part = find_part(path, "worktrees");
    if (!part || !part[strlen("/worktrees")])
        return;
    const char *rest = strchrnul(part + strlen("/worktrees/"), '/');
    AUTO_FREE char *record = str_dup((Str){path, (size_t)(rest - path)});
    const Change *change = check->change;
    if (!*rest && change->kind == CHANGE_MKDIR)
        check->guard->intent.remembers = true;
    if (guard_has_made(guard, record) || path_ends_with(path, ".lock") ||
        (change->kind == CHANGE_RENAME && starts_with(rest, "/logs/") &&
         path_ends_with(change->from.path, ".lock")))
        return;
    AUTO_FREE char *dot_git = git_read_pointer(record, "gitdir", "");
    AUTO_FREE char *top = dot_git ? path_parent(dot_git) : NULL;
    if (top && !guard_watches(guard, top) && !path_within(guard->workspace, top))
        check_object(check, STANCE_ASK, record,
                     "it holds the index and the log of the worktree %s, which is outside the "
                     "sandbox",
                     top);
}

/* Git finds out whether links work by making one. */
static bool is_gits_trial(const char *path, const Arrival *arrival) {
    return arrival->target && streq(arrival->target, "testing") && path_name(path)[0] == 't';
}

/* Whether git folders lie at or below it. */
static bool is_way_to_git_folders(const char *path) {
    return ((is_named(path, "modules") || is_named(path, "worktrees")) &&
            lies_in_git_folder(path)) ||
           is_among_modules(path) || is_record(path);
}

/* Any folder there can be named as a git folder, also one inside another. */
static bool lies_among_git_folders(const char *path) {
    return find_part(path, "modules") || find_part(path, "worktrees");
}

static const List completing_names = LIST("HEAD", "objects", "refs", "worktrees", "commondir");

bool git_name_is_decisive(const char *path) {
    LIST_EACH (name, completing_names)
        if (is_named(path, name))
            return true;
    return is_named(path, ".git") || is_config(path) || is_named(path, "config.lock") ||
           is_named(path, "config.worktree.lock") || strcasestr(path, "/hooks");
}

void git_arrive(Check *check, const char *path, const Arrival *arrival) {
    const char *hooks = find_part(path, "hooks");
    const bool is_folder = arrival->type == S_IFDIR;
    check_record(check, path);
    if (hooks && !is_folder && !is_sample(path, arrival->type)) {
        if (!arrival->opened || !copies_a_hook(check, hooks))
            ask(check, path, "git would run it as a hook");
    } else if (is_named(path, ".git")) {
        dot_git_arrives(check, path, arrival);
    } else if (!is_folder && is_config(path) && lies_in_git_folder(path)) {
        config_arrives(check, path, arrival);
    } else if (is_named(path, "commondir") && lies_in_git_folder(path)) {
        commondir_arrives(check, path, arrival);
    } else if (arrival->type == S_IFLNK && !is_gits_trial(path, arrival) &&
               (lies_among_git_folders(path) || git_way_is_marked(check->guard, path))) {
        ask(check, path, "git would follow it to another folder's config and hooks");
    }
    LIST_EACH (name, completing_names)
        if (!arrival->in_folder && is_named(path, name))
            check_completion(check, path);
}

/* Whether this folder itself is moved or closed. */
static bool is_taken_out_of_reach(const Change *change, const char *path) {
    if (change->kind == CHANGE_CHMOD)
        return (change->mode & S_IRWXU) != S_IRWXU;
    return change->from.path && (streq(path, change->from.path) || streq(path, change->at.path));
}

void git_leave(Check *check, const char *path, const struct stat *status, Departure how) {
    Guard *guard = check->guard;
    const mode_t type = status->st_mode & S_IFMT;
    const bool goes = how == DEPARTURE_DELETED || how == DEPARTURE_MOVED;
    const bool is_own = how != DEPARTURE_ALTERED && guard_has_made(guard, path);
    check_record(check, path);
    if (is_named(path, ".git")) {
        guard->intent.unsettles = true;
        if (type != S_IFDIR && (!goes || is_outermost(guard, path)))
            ask(check, path, "it tells git which folder's config and hooks to use");
        else if (goes && !is_outermost(guard, path))
            guard_remember(guard, path); /* so that the rest of its work tree can go too */
    } else if (type == S_IFDIR || (type == S_IFLNK && is_way_to_git_folders(path))) {
        if (how == DEPARTURE_MOVED && find_part(path, "worktrees") && is_way_to_git_folders(path))
            ask(check, path, "elsewhere it would send git to another folder's config and hooks");
        else if (is_taken_out_of_reach(check->change, path) && find_part(path, "hooks"))
            ask(check, path, "git would no longer find the hooks in it");
    } else if (find_part(path, "hooks")) {
        if (!is_sample(path, type) && !is_own)
            ask(check, path, "git runs it as a hook");
    } else if (is_config(path) && lies_in_git_folder(path)) {
        AUTO_FREE char *folder = path_parent(path);
        if (!is_own && (!goes || is_outermost(guard, folder) || !is_plain_config(path)))
            ask(check, path,
                "it is a repository's config, whose plain settings `git config` can change");
    } else if (how != DEPARTURE_DELETED && how != DEPARTURE_RELABELED &&
               is_named(path, "commondir") && lies_in_git_folder(path)) {
        ask(check, path, "it tells git which folder's config and hooks to use");
    }
}

bool git_may_lie_below(const char *path) {
    return is_named(path, ".git") || find_part(path, "hooks") || lies_among_git_folders(path);
}
