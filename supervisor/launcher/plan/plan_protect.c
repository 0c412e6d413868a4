/* Finds the protected files that the allowed paths would show, without walking any tree. */
#include "supervisor/launcher/plan/plan.h"

#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/map.h"
#include "supervisor/launcher/plan/witness.h"

#include <errno.h>
#include <fnmatch.h>

#include "supervisor/launcher/plan/look.h"

#define MAX_PROTECTED 8192

typedef struct ProtectedSearch {
    Plan *plan;
    Strings *found;
    List patterns; /* for the exceptions among them */
    Error *error;
    Map listings;
} ProtectedSearch;

static bool holds_any(const char *folder, const Strings *paths) {
    LIST_EACH (path, strings_list(paths))
        if (path_within(path, folder))
            return true;
    return false;
}

static bool touches_allowed_path(const Plan *plan, const char *path) {
    return plan_shows(plan, path) || holds_any(path, &plan->read) || holds_any(path, &plan->write);
}

static bool is_excepted(List patterns, const char *path) {
    LIST_EACH (pattern, patterns)
        if (pattern[0] == '!' && fnmatch(pattern + 1, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

/* Pins `path` and the folders above it, as far as they could be renamed. */
static void pin(Plan *plan, const char *path) {
    const char *allowed_path = plan_writable(plan, path);
    AUTO_FREE char *at = xstrdup(path);
    for (; allowed_path && !streq(at, allowed_path) && !list_has(strings_list(&plan->pinned), at);
         *strrchr(at, '/') = '\0')
        strings_add(&plan->pinned, at);
}

/* A run could close a folder of its own, so that the next finds nothing in it to protect. */
static bool check_closed(const Plan *plan, const char *folder, Error *error) {
    struct stat status;
    if (!plan_writable(plan, folder) || lstat(folder, &status) < 0 ||
        status.st_uid != plan->launch->uid)
        return true;
    return error_set(error, "cannot look for protected files in %s: open it with chmod u+rx",
                     folder);
}

static void note_absent(Plan *plan, const char *path, const char *below) {
    const char *name = path_name(*below ? below : path);
    /* A new .env holds only what the command knew, and setting projects up makes one. But an
     * agent takes its own variables from the one in its folder, and some of those name programs. */
    const bool for_agent =
        path_ends_with(path, "/.gemini/.env") || path_ends_with(path, "/.codex/.env");
    if (!plan_writable(plan, path) ||
        (!for_agent && (streq(name, ".env") || starts_with(name, ".env."))))
        return;
    strings_add(&plan->absent, path);
    strings_add(&plan->below, below);
}

static bool note_path(ProtectedSearch *search, const char *path) {
    Plan *plan = search->plan;
    SCOPED(Trace) trace = {0};
    bool exists = trace_path(&trace, path);
    bool matters =
        trace.links.count || (trace.problem == ENOENT ? !!plan_writable(plan, trace.path)
                                                      : touches_allowed_path(plan, trace.path));
    if (!matters || is_excepted(search->patterns, path))
        return true;
    if (search->found->count + plan->pinned.count + plan->absent.count >= MAX_PROTECTED)
        return error_set(search->error, "a sandbox protects at most %d paths; %s is one more",
                         MAX_PROTECTED, path);
    LIST_EACH (link, strings_list(&trace.links))
        pin(plan, link);
    if (exists) {
        if (touches_allowed_path(plan, trace.path))
            strings_add(search->found, trace.path);
    } else if (trace.problem == EACCES) {
        trace.path[trace.known] = '\0';
        return check_closed(plan, trace.path, search->error);
    } else {
        note_absent(plan, trace.path, "");
    }
    return true;
}

/* More files may come to match than do now. */
static void note_wildcard(ProtectedSearch *search, const char *folder, const char *pattern) {
    Plan *plan = search->plan;
    SCOPED(Trace) trace = {0};
    trace_path(&trace, folder);
    LIST_EACH (link, strings_list(&trace.links))
        pin(plan, link);
    /* Shells and agents keep making histories and backups there, whatever a command does. */
    if (search->found != &plan->hidden || !streq(trace.path, plan->user_home))
        note_absent(plan, trace.path, pattern);
}

static bool expand(ProtectedSearch *search, Buf *path, const char *pattern);

/* Many patterns share a folder, so each is read once. NULL with errno if it cannot be. */
static const Strings *list_folder(Map *listings, const char *path) {
    Strings *names = map_get(listings, str(path));
    DIR *folder = names ? NULL : look_opendir(*path ? path : "/");
    if (!folder)
        return names;
    names = NEW(Strings);
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!list_has(LIST(".", ".."), entry->d_name))
            strings_add(names, entry->d_name);
    closedir(folder);
    map_put(listings, str(path), names);
    return names;
}

static void free_listing(Str path UNUSED, void *names, void *context UNUSED) {
    strings_clear(names);
    free(names);
}

static bool expand_wildcard(ProtectedSearch *search, Buf *path, const char *part,
                            const char *rest) {
    const size_t length = path->len, literal = strcspn(part, "*?[\\");
    const Strings *names = list_folder(&search->listings, buf_text(path));
    if (!names) {
        AUTO_FREE char *closed = errno == EACCES ? look_realpath(path->data) : NULL;
        return !closed || check_closed(search->plan, closed, search->error);
    }
    LIST_EACH (name, strings_list(names)) {
        if (strncmp(name, part, literal) != 0 || fnmatch(part, name, 0) != 0)
            continue;
        buf_printf(path, "/%s", name);
        if (!expand(search, path, rest))
            return false;
        buf_resize(path, length);
    }
    return true;
}

/* Like glob(), which would drop what is absent or closed without a word. */
static bool expand(ProtectedSearch *search, Buf *path, const char *pattern) {
    const char *plain_end = memrchr(pattern, '/', strcspn(pattern, "*?[\\"));
    /* Most of a pattern is the folder that it is for. */
    if (plain_end && pattern[0] == '/' && !strstr(pattern, "//")) {
        buf_put(path, (Str){pattern, (size_t)(plain_end - pattern)});
        pattern = plain_end;
    }
    while (*(pattern += strspn(pattern, "/"))) {
        const char *end = strchrnul(pattern, '/');
        const size_t length = path->len;
        buf_putc(path, '/');
        for (const char *at = pattern; at < end; at++) {
            if (*at == '*' || *at == '?' || *at == '[') {
                AUTO_FREE char *part = str_dup((Str){pattern, (size_t)(end - pattern)});
                buf_resize(path, length);
                if (list_has(strings_list(&search->plan->sealed), buf_text(path)))
                    return true;
                note_wildcard(search, buf_text(path), pattern);
                return expand_wildcard(search, path, part, end);
            }
            at += *at == '\\' && at + 1 < end;
            buf_putc(path, *at);
        }
        pattern = end;
    }
    return note_path(search, buf_text(path));
}

static bool find(Plan *plan, List patterns, Strings *found, Error *error) {
    ProtectedSearch search = {plan, found, patterns, error};
    bool ok = true;
    witnesses_go_by_name(true);
    LIST_EACH (pattern, patterns) {
        SCOPED(Buf) path = {0};
        ok = ok && (pattern[0] == '!' || expand(&search, &path, pattern));
    }
    witnesses_go_by_name(false);
    map_each(&search.listings, free_listing, NULL);
    map_clear(&search.listings);
    return ok;
}

/* Nothing can be mounted on a file that is not there, so its folder is closed in its place. */
static bool protect_own_folder(Plan *plan, const char *path, bool dedicated, Error *error) {
    AUTO_FREE char *folder = path_parent(path);
    bool missing = !look_exists(folder, ".");
    if (holds_any(folder, &plan->write))
        return error_set(error, "a sandbox could create %s: create it, or keep it outside %s", path,
                         folder);
    reach_as_account(plan->launch);
    bool made = !missing || folder_make(folder, error);
    reach_as_caller(plan->launch);
    strings_add(missing || dedicated ? &plan->hidden : &plan->readonly, folder);
    return made;
}

static bool protect_own(Plan *plan, const char *path, Error *error) {
    SCOPED(Trace) trace = {0};
    bool exists = trace_path(&trace, path);
    LIST_EACH (link, strings_list(&trace.links))
        pin(plan, link);
    /* Editors save by renaming, which takes a mask off a file but not off its folder. */
    AUTO_FREE char *folder = path_parent(trace.path);
    bool dedicated = path_ends_with(trace.path, "/.config/postern/config.json") &&
                     !holds_any(folder, &plan->write) && plan_shows(plan, folder);
    struct stat status;
    if (plan_shows(plan, trace.path)) {
        if (!dedicated && !plan_writable(plan, trace.path) && lstat(trace.path, &status) == 0 &&
            S_ISREG(status.st_mode))
            strings_add(&plan->withheld, trace.path);
        else if (!plan->own_shown)
            plan->own_shown = xstrdup(trace.path);
    }
    if (trace.problem == EACCES) {
        trace.path[trace.known] = '\0';
        return check_closed(plan, trace.path, error);
    }
    if (!exists && plan_writable(plan, trace.path))
        return protect_own_folder(plan, trace.path, dedicated, error);
    if (dedicated && look_exists(folder, "."))
        strings_add(&plan->hidden, folder);
    else if (exists)
        strings_add(&plan->hidden, trace.path);
    return true;
}

/* Moves the allowed paths that lie within one of `limits` to `demoted`, or drops them. */
static void withdraw(Strings *allowed_paths, const Strings *limits, List patterns,
                     Strings *demoted) {
    SCOPED(Strings) before = *allowed_paths;
    *allowed_paths = (Strings){0};
    LIST_EACH (allowed_path, strings_list(&before)) {
        if (!path_within_any(allowed_path, strings_list(limits)) ||
            is_excepted(patterns, allowed_path))
            strings_add(allowed_paths, allowed_path);
        else if (demoted)
            strings_add(demoted, allowed_path);
        else
            log_line("%s is left out of the sandbox: it is protected", allowed_path);
    }
}

/* Keeps the paths that need a mount, and pins the way to them. */
static void settle(Plan *plan, Strings *paths, bool hidden) {
    SCOPED(Strings) before = *paths;
    *paths = (Strings){0};
    LIST_EACH (path, strings_list(&before)) {
        AUTO_FREE char *folder = path_parent(path);
        if (hidden ? !plan_shows(plan, path) : !plan_writable(plan, path))
            continue;
        strings_add(paths, path);
        pin(plan, folder);
    }
    paths_outermost(paths);
}

/* A link of a secret's name may lead to the workspace, or above it. Without mounts, Landlock has to
 * leave out those in the rest of a repository. */
static bool find_secrets(Plan *plan, Error *error) {
    SCOPED(Strings) found = {0};
    if (!find(plan, strings_list(&plan->secrets), &found, error))
        return false;
    LIST_EACH (path, strings_list(&found)) {
        if (path_within(plan->launch->workspace, path))
            continue;
        strings_add(&plan->hidden, path);
        if (!plan_writable(plan, path))
            strings_add(&plan->withheld, path);
    }
    return true;
}

bool plan_protect(Plan *plan, Error *error) {
    const LaunchSpec *launch = plan->launch;
    if (!find(plan, strings_list(&plan->readonly_globs), &plan->readonly, error) ||
        !find(plan, strings_list(&plan->patterns), &plan->readonly, error))
        return false;
    withdraw(&plan->write, &plan->readonly, strings_list(&plan->readonly_globs), &plan->read);
    LIST_EACH (path, launch->own)
        if (!protect_own(plan, path, error))
            return false;
    withdraw(&plan->read, &plan->hidden, NULL, NULL);
    withdraw(&plan->write, &plan->hidden, NULL, NULL);
    if (!find(plan, strings_list(&plan->hidden_globs), &plan->hidden, error) ||
        !find_secrets(plan, error))
        return false;
    withdraw(&plan->read, &plan->hidden, strings_list(&plan->hidden_globs), NULL);
    withdraw(&plan->write, &plan->hidden, strings_list(&plan->hidden_globs), NULL);
    paths_outermost(&plan->read);
    settle(plan, &plan->hidden, true);
    settle(plan, &plan->readonly, false);
    settle(plan, &plan->sealed, false);
    if (*launch->workspace && !streq(launch->workspace, "/") &&
        (!plan_shows(plan, launch->workspace) ||
         path_within_any(launch->workspace, strings_list(&plan->hidden))))
        return error_set(error, "the workspace %s lies in a protected folder", launch->workspace);
    return true;
}
