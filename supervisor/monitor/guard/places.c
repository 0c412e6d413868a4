/* Holds a path against the protected files, the rules about paths, and the reviewed files. */
#include "protocol/config/pattern.h"
#include "protocol/json/splice.h"
#include "protocol/policy/rule_match.h"
#include "protocol/secrets/env_file.h"
#include "supervisor/monitor/guard/parts.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* A program that copies a file has it open under a low number. */
#define MAX_COPIERS_FD 64

/* Package managers unpack whatever a package ships in these, and no agent or editor looks there. */
static const List package_folders =
    LIST("/node_modules/", "/site-packages/", "/dist-packages/", "/pkg/mod/", "/registry/src/");

/* How much of `path` lies above the first folder of packages. All of it, if there is none. */
static size_t length_above_packages(const Guard *guard, const char *path) {
    const size_t start = path_within(path, guard->workspace) ? strlen(guard->workspace) : 0;
    size_t length = strlen(path);
    LIST_EACH (name, package_folders) {
        const char *found = strstr(path + start, name);
        if (found)
            length = MIN(length, (size_t)(found - path) + strlen(name) - 1);
    }
    return length;
}

bool places_among_packages(const Guard *guard, const char *path) {
    return path[length_above_packages(guard, path)] != '\0';
}

/* A clone brings its own settings along, which hold for that new folder alone. Git has the lock of
 * its first index while it writes them. */
static const NewTree *new_tree_above(const Check *check, const char *path) {
    VEC_EACH (tree, &check->guard->new_trees)
        if (tree->author == check->change->author->id && path_within(path, tree->top) &&
            checkout_is_running(check->guard, check->change->thread))
            return tree;
    return NULL;
}

bool places_can_start_tree(const Guard *guard, const char *top) {
    DIR *folder = fdopendir(open_real(top, O_RDONLY | O_DIRECTORY));
    bool empty = folder != NULL;
    for (const struct dirent *entry; empty && (entry = readdir(folder));)
        empty = list_has(LIST(".", ".."), entry->d_name);
    if (folder)
        closedir(folder);
    return empty && !protections_find_below(guard->protections, top, true).kind;
}

typedef Protection Finder(const Protections *protections, const char *path, bool by_name);

static Protection find_with(const Guard *guard, Finder *finder, const char *path, bool by_name) {
    const size_t length = length_above_packages(guard, path);
    const Protection found = finder(guard->protections, path, by_name);
    if (!found.kind || !by_name || !path[length])
        return found;
    AUTO_FREE char *above = str_dup((Str){path, length});
    Protection of_above = protections_find(guard->protections, above, true);
    const Protection through = protections_find_below(guard->protections, above, true);
    if (!of_above.kind && through.kind == PROTECTED_SETTINGS) /* a wildcard takes its name */
        of_above = through;
    const Protection fixed = finder(guard->protections, path, false);
    return of_above.kind > fixed.kind ? of_above : fixed;
}

static Protection find(const Check *check, Finder *finder, const char *path) {
    return find_with(check->guard, finder, path,
                     !check->fixed_only && !new_tree_above(check, path));
}

Protection places_protection(const Guard *guard, const char *path, bool or_below) {
    return find_with(guard, or_below ? protections_find_below : protections_find, path, true);
}

static void object_to_protected(Check *check, const char *path, Protection protection) {
    check_object(check, protection.kind == PROTECTED_SETTINGS ? STANCE_ASK : STANCE_REFUSE, path,
                 "it is protected: %s%s", protection.label,
                 protection.kind == PROTECTED_ENV_FILE
                     ? ". The user can set permissions.allowEnvFiles."
                     : "");
}

/* ---- Copies ---- */

/* Only a guess at what the caller means to write. What it does write is compared. */
static bool is_reading_the_like(pid_t thread, const char *original, const struct stat *file) {
    for (int fd = 0; fd < MAX_COPIERS_FD; fd++) {
        char link[64], path[PATH_MAX] = "";
        struct stat status;
        snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread, fd);
        if (readlink(link, path, sizeof(path) - 1) > 0 &&
            streq(path_name(path), path_name(original)) && stat(link, &status) == 0 &&
            status.st_size == file->st_size)
            return true;
    }
    return false;
}

bool places_take_copy(Check *check, const char *original) {
    Intent *intent = &check->guard->intent;
    struct stat status;
    if (check->change->at.exists || lstat(original, &status) < 0 ||
        !is_reading_the_like(check->change->thread, original, &status) ||
        !read_regular(original, DRAFT_MAX_BYTES, &intent->text))
        return false;
    intent->draft = DRAFT_COPY;
    intent->remembers = true;
    return true;
}

bool places_copy_from_top(Check *check, const char *tail) {
    AUTO_FREE char *original = xprintf("%s%s", check->guard->workspace, tail);
    return *check->guard->workspace && places_take_copy(check, original);
}

/* A copy of the project has the settings that its user chose for the project. */
static bool copies_settings(Check *check, const char *path, const Arrival *arrival) {
    const Guard *guard = check->guard;
    if (arrival->from || !*guard->workspace ||
        protections_find(guard->protections, path, false).kind)
        return false;
    for (const char *tail = path; (tail = strchr(tail + 1, '/'));) {
        AUTO_FREE char *top = str_dup((Str){path, (size_t)(tail - path)});
        AUTO_FREE char *original = xprintf("%s%s", guard->workspace, tail);
        struct stat status;
        if (!guard_watches(guard, top) || lstat(original, &status) < 0 ||
            protections_find(guard->protections, original, true).kind != PROTECTED_SETTINGS ||
            protections_find_below(guard->protections, top, true).kind)
            continue;
        if (arrival->opened ? places_take_copy(check, original)
                            : arrival->type == S_IFDIR && S_ISDIR(status.st_mode))
            return true;
    }
    return false;
}

/* ---- What is protected by another name ---- */

static bool is_in_inner_tree(Guard *guard, const char *top) {
    return top && !path_within(guard->workspace, top) &&
           !list_has(strings_list(&guard->watched), top);
}

/* A clone, a submodule or a worktree can be deleted whole, in any order. */
static bool goes_with_its_tree(Guard *guard, const char *path) {
    if (is_in_inner_tree(guard, repositories_top(guard, path)))
        return true;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *dot_git = xprintf("%.*s/.git", (int)(slash - path), path);
        if (guard_has_made(guard, dot_git))
            return true;
    }
    return false;
}

/* What a link in the place of a protected file leads to is judged by that name too. */
static void check_aliases(Check *check, const char *path, bool or_above, bool deleted) {
    Guard *guard = check->guard;
    VEC_EACH (alias, &guard->aliases) {
        const char *rest = path_after(path, alias->path);
        if (!alias->below || (!rest && !(or_above && path_within(alias->path, path))))
            continue;
        AUTO_FREE char *link = xprintf("/%s", alias->below);
        AUTO_FREE char *other = rest && *rest ? path_join(link, rest) : xstrdup(link);
        const Protection found =
            (or_above ? protections_find_below : protections_find)(guard->protections, other, true);
        const bool moves_along = !rest && path_within(link, path);
        if (found.kind >= PROTECTED_SETTINGS && !moves_along && may_have("/", alias->below) &&
            !(deleted && goes_with_its_tree(guard, link)))
            check_object(check, found.kind == PROTECTED_HARD ? STANCE_REFUSE : STANCE_ASK, path,
                         "the protected %s leads there", other);
    }
}

/* A first checkout can be of any commit, and `git status` above it would run its hooks. So it gets
 * only those that its user has already. */
static bool checks_out_the_same(Check *check, const char *path, const NamedPath *named) {
    Guard *guard = check->guard;
    const NewTree *new_tree = new_tree_above(check, path);
    if (!new_tree || !streq(new_tree->top, named->top) || check->change->kind != CHANGE_CREATE)
        return false;
    AUTO_FREE char *original =
        path_join(named->main ?: guard->workspace, path_after(path, new_tree->top));
    if (!repositories_name(guard, original, false, &(NamedPath){0}) ||
        !read_regular(original, DRAFT_MAX_BYTES, &guard->intent.text))
        return false;
    guard->intent.draft = DRAFT_COPY;
    return true;
}

static void check_named(Check *check, const char *path, bool or_above, bool deleted) {
    NamedPath named;
    VEC_EACH (guarded, &check->guard->guarded) {
        const char *rest = path_after(path, guarded->path);
        if ((rest && (!guarded->below || glob_matches_path(guarded->below, rest, true))) ||
            (or_above && path_within(guarded->path, path)))
            check_object(check, guarded->stance, path,
                         "a protected file or your git settings lead to %s", guarded->path);
    }
    check_aliases(check, path, or_above, deleted);
    if (!repositories_name(check->guard, path, or_above, &named))
        return;
    if (named.unknown)
        check_object(check, STANCE_ASK, path, "Postern cannot read which files git would run in %s",
                     named.top);
    else if (!checks_out_the_same(check, path, &named) &&
             !(deleted && is_in_inner_tree(check->guard, named.top)))
        check_object(check, STANCE_ASK, path, "git would run or obey it, by %s in %s", named.by,
                     named.top);
}

static void check_other_names(Check *check, const char *path, const struct stat *status) {
    if (reviewed_by_other_name(check->guard->reviewed, check->change->author, status))
        check_object(check, STANCE_REFUSE, path,
                     "a review read it by another name, for a command that is still running");
    if (status->st_nlink < 2 || !check->guard->inodes.count)
        return;
    AUTO_FREE char *inode =
        xprintf("%ju:%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    if (list_has(strings_list(&check->guard->inodes), inode))
        check_object(check, STANCE_REFUSE, path, "it is another name of a protected file");
}

/* ---- Rules ---- */

static Stance stance_of(const Rule *rule, const GuardRules *rules) {
    if (rule->access != FILES_WRITTEN || rule->effect == EFFECT_ALLOW)
        return STANCE_ALLOW;
    if (rule->effect == EFFECT_DENY || (rules->mode == MODE_FULL && rule->guardrail))
        return STANCE_REFUSE;
    return rules->mode == MODE_FULL && !rule->of_agent ? STANCE_ALLOW : STANCE_ASK;
}

static bool rule_names(const Guard *guard, const Rule *rule, const char *path) {
    return rule_names_written(rule, guard->workspace, guard->home, path);
}

static bool has_rules(const GuardRules *rules) {
    for (size_t list = 0; list < COUNT(rules->lists); list++)
        for (size_t i = 0; i < rules->lists[list].count; i++)
            if (stance_of(rules->lists[list].data[i], rules))
                return true;
    return false;
}

static bool has_word(const char *text, const char *name) {
    for (const char *at = text; (at = strstr(at, name)); at++)
        if ((at == text || strchr("/ \t\n'\"<>=", at[-1])) &&
            strchr("/ \t\n'\";&|)", at[strlen(name)]))
            return true;
    return false;
}

/* Whether a command that a person allowed names the file, or the folder that it is in: `sed -i`
 * first writes another file there. */
static bool is_approved(const Check *check, const char *path) {
    AUTO_FREE char *folder = path_parent(path);
    LIST_EACH (text, check->rules->approved)
        if (has_word(text, path_name(path)) ||
            (!path_within(check->guard->workspace, folder) && has_word(text, path_name(folder))))
            return true;
    return false;
}

/* A rule about *.lock does not mean the locks that git takes. */
static void check_rules(Check *check, const char *path) {
    const GuardRules *rules = check->rules;
    if (path_ends_with(path, ".lock") && strstr(path, "/.git/"))
        return;
    for (size_t i = 0; i < rules->observed_count; i++)
        if (stance_of(rules->observed[i], rules) &&
            rule_names(check->guard, rules->observed[i], path))
            rules->observe(check->change->author, rules->observed[i], path);
    for (size_t list = 0; list < COUNT(rules->lists); list++)
        for (size_t i = 0; i < rules->lists[list].count; i++) {
            const Rule *rule = rules->lists[list].data[i];
            const Stance stance = stance_of(rule, rules);
            if (stance && rule_names(check->guard, rule, path) &&
                (stance == STANCE_REFUSE || !is_approved(check, path)))
                check_object(check, stance, path, "it is under the rule %s%s%s", rule->name,
                             rule->message ? ". " : "", rule->message ?: "");
        }
}

static void check_reviewed(Check *check, const char *path) {
    const char *file = reviewed_find(check->guard->reviewed, check->change->author, path);
    if (file)
        check_object(check, STANCE_REFUSE, path,
                     "a review read %s for another command, which is still running", file);
}

/* ---- Arriving and leaving ---- */

/* By its other name, a sandbox could read what a person puts into the file later. */
static bool gets_second_name(const Check *check, const Arrival *arrival) {
    struct stat status;
    return check->change->kind == CHANGE_LINK ||
           (arrival->type == S_IFREG && arrival->from &&
            (lstat(arrival->from, &status) < 0 || status.st_nlink > 1));
}

void places_arrive(Check *check, const char *path, const Arrival *arrival) {
    const bool is_link = arrival->type == S_IFLNK;
    Protection protection = find(check, is_link ? protections_find_below : protections_find, path);
    /* An agent takes its own variables from the env file in its folder, so that one is not here. */
    if (protection.kind == PROTECTED_ENV_FILE && !gets_second_name(check, arrival)) {
        protection.kind = PROTECTED_NOT;
        check->guard->intent.remembers |=
            check->change->kind == CHANGE_SYMLINK || check->change->kind == CHANGE_MKDIR;
    }
    if (protection.kind &&
        !(protection.kind == PROTECTED_SETTINGS && copies_settings(check, path, arrival)))
        object_to_protected(check, path, protection);
    if (arrival->type != S_IFDIR || arrival->from) {
        check_named(check, path, is_link || arrival->type == S_IFDIR, false);
        check_reviewed(check, path);
    }
    const NewTree *new_tree = new_tree_above(check, path);
    if (new_tree && new_tree->replaces)
        vacated_check_out(check, path, arrival);
    if (!arrival->in_folder && (is_link || (arrival->type == S_IFDIR && arrival->from)))
        vacated_arrive(check, path, arrival);
    check_rules(check, path);
}

/* A folder of that name is as often a Python environment, which can be deleted in any order. */
static bool is_known_env_file(Check *check, const char *path) {
    const char *name = strcasestr(path, "/.env");
    while (name && !strchr("./", name[strlen("/.env")]))
        name = strcasestr(name + 1, "/.env");
    if (!name || check->change->kind == CHANGE_LINK)
        return false;
    AUTO_FREE char *file = str_dup((Str){path, (size_t)(strchrnul(name + 1, '/') - path)});
    if (guard_has_made(check->guard, file) && !streq(file, path))
        return true;
    if (env_file_holds_secret(AT_FDCWD, file))
        return false;
    if (!streq(file, path))
        guard_remember(check->guard, file);
    return true;
}

void places_leave(Check *check, const char *path, const struct stat *status, Departure how) {
    Guard *guard = check->guard;
    const bool is_folder = S_ISDIR(status->st_mode), deleted = how == DEPARTURE_DELETED;
    /* Nothing is lost with an empty folder. A link, or a closed folder, takes a way away. */
    const bool is_way = S_ISLNK(status->st_mode) ||
                        (is_folder && how == DEPARTURE_RELABELED &&
                         check->change->kind == CHANGE_CHMOD && ~check->change->mode & S_IXUSR);
    const Protection protection =
        find(check, is_way ? protections_find_below : protections_find, path);
    const bool is_own = protection.kind && (deleted || how == DEPARTURE_RELABELED) &&
                        guard_has_made(guard, path) &&
                        (protection.kind != PROTECTED_ENV_FILE || !S_ISREG(status->st_mode));
    bool lifted = !protection.kind || is_own;
    if (!lifted && protection.kind == PROTECTED_ENV_FILE)
        lifted = is_known_env_file(check, path);
    else if (!lifted && protection.kind == PROTECTED_SETTINGS)
        lifted = is_folder ? !is_way && how != DEPARTURE_MOVED
                           : deleted && !protections_find(guard->protections, path, false).kind &&
                                 goes_with_its_tree(guard, path);
    if (!lifted)
        object_to_protected(check, path, protection);
    if (!is_folder || is_way || how == DEPARTURE_MOVED)
        check_named(check, path, is_way || is_folder, deleted);
    if (!is_folder && !deleted)
        check_other_names(check, path, status);
    check_rules(check, path);
    if (!is_folder || how == DEPARTURE_MOVED)
        check_reviewed(check, path);
}

/* A name that is protected at any depth stays so in a folder that moves, unless the folder's own
 * name is part of the pattern. */
Search places_search(Check *check, const char *from, const char *to) {
    const Guard *guard = check->guard;
    AUTO_FREE char *in_from = path_join(from, "x");
    AUTO_FREE char *in_to = path_join(to, "x");
    if (places_among_packages(guard, in_from) != places_among_packages(guard, in_to) ||
        find(check, protections_find_below, from).kind ||
        find(check, protections_find_below, to).kind)
        return SEARCH_ALL;
    return guard->spans_folders || has_rules(check->rules) ? SEARCH_FIXED : SEARCH_NOTHING;
}
