/* The workspace's repository: where it is, what of it is shown, and what stays read-only in it. */
#include "protocol/config/pattern.h"
#include "supervisor/launcher/plan/gitconfig_reader.h"
#include "supervisor/launcher/plan/plan.h"

#include <limits.h>

#include "supervisor/launcher/plan/look.h"

/* Each submodule or worktree costs a launch three mounts. More than this are sealed together. */
#define MAX_GUARDED_FOLDERS 64

/* Each makes git run something, or tells it where to find what does. */
static const List steering_files =
    LIST("hooks", "config", "config.worktree", "commondir", "modules/*/hooks", "modules/*/config",
         "worktrees/*/config.worktree", "worktrees/*/commondir", "worktrees/*/gitdir");

static void protect(Plan *plan, const char *folder, List patterns) {
    AUTO_FREE char *base = glob_escape(folder);
    LIST_EACH (ending, patterns)
        strings_add_owned(&plan->patterns, xprintf("%s/%s", base, ending));
}

static bool has_entry(const char *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder, name);
    SCOPED(Trace) trace = {0};
    return trace_path(&trace, path);
}

/* Adds the folder's entries to `found`, and stops once that has too many. */
static void list_entries(const char *path, Strings *found) {
    SCOPED(Trace) trace = {0};
    DIR *folder = trace_path(&trace, path) ? look_opendir(path) : NULL;
    for (const struct dirent *entry;
         folder && found->count <= MAX_GUARDED_FOLDERS && (entry = readdir(folder));)
        if (!list_has(LIST(".", ".."), entry->d_name))
            strings_add_owned(found, path_join(path, entry->d_name));
    if (folder)
        closedir(folder);
}

static void seal(Plan *plan, const char *folder) {
    SCOPED(Trace) trace = {0};
    if (trace_path(&trace, folder))
        strings_add(&plan->sealed, trace.path);
}

/* A submodule's name may have slashes in it, and it may have submodules of its own. */
static void protect_submodules(Plan *plan, const char *git_folder) {
    AUTO_FREE char *modules = path_join(git_folder, "modules");
    SCOPED(Strings) found = {0};
    SCOPED(Strings) repositories = {0};
    list_entries(modules, &found);
    for (size_t i = 0; i < found.count && found.count <= MAX_GUARDED_FOLDERS; i++) {
        const char *folder = found.data[i];
        AUTO_FREE char *own = path_join(folder, "modules");
        const bool is_repository = has_entry(folder, "config") || has_entry(folder, "HEAD");
        if (is_repository)
            strings_add(&repositories, folder);
        list_entries(is_repository ? own : folder, &found);
    }
    if (found.count > MAX_GUARDED_FOLDERS)
        seal(plan, modules);
    else
        LIST_EACH (repository, strings_list(&repositories))
            protect(plan, repository, LIST("hooks", "config"));
}

/* `own` is the folder in it of the workspace's worktree, or NULL. */
static void protect_repository(Plan *plan, const char *git_folder, const char *own) {
    AUTO_FREE char *worktrees = path_join(git_folder, "worktrees");
    SCOPED(Strings) found = {0};
    protect(plan, git_folder, steering_files);
    protect_submodules(plan, git_folder);
    list_entries(worktrees, &found);
    if (found.count <= MAX_GUARDED_FOLDERS)
        return;
    seal(plan, worktrees);
    if (own) {
        strings_add(&plan->unsealed, own);
        protect(plan, own, LIST("config.worktree", "commondir", "gitdir"));
    }
}

char *git_pointer_read(const char *folder, const char *name, const char *label) {
    AUTO_FREE char *path = path_join(folder, name);
    SCOPED(Buf) text = {0};
    if (!look_read(path, PATH_MAX, &text) || !text.len || !starts_with(text.data, label))
        return NULL;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    return path_join(folder, text.data + strlen(label));
}

/* Whether `own` is a linked worktree's folder in a repository, and names `top` as that worktree. */
static bool is_worktree_of(const char *own, const char *top) {
    AUTO_FREE char *worktrees = path_parent(own);
    AUTO_FREE char *dot_git = path_join(top, ".git");
    AUTO_FREE char *back = git_pointer_read(own, "gitdir", "");
    AUTO_FREE char *real_back = back ? look_realpath(back) : NULL;
    return real_back && streq(real_back, dot_git) && streq(path_name(worktrees), "worktrees");
}

/* Whether `own` is a submodule's repository, and names `top` as its work tree. */
static bool is_submodule_at(const char *own, const char *top) {
    SCOPED(GitConfigReader) reader = {0};
    AUTO_FREE char *config = path_join(own, "config");
    for (bool open = gitconfig_open(&reader, config); open && gitconfig_next(&reader);) {
        if (!streq(buf_text(&reader.key), "core.worktree"))
            continue;
        AUTO_FREE char *back = path_join(own, buf_text(&reader.value));
        AUTO_FREE char *real_back = look_realpath(back);
        return real_back && streq(real_back, top);
    }
    return false;
}

static void grant_repository(Plan *plan, const char *git_folder, const char *own) {
    strings_add(&plan->write, git_folder);
    protect_repository(plan, git_folder, own);
    plan->git_folder = xstrdup(git_folder);
}

/* Anyone in a work tree can write a `.git` file. It is believed only if the repository, which they
 * cannot write, points back at it. */
static void follow_git_file(Plan *plan, const char *top) {
    SCOPED(Trace) trace = {0};
    AUTO_FREE char *named = git_pointer_read(top, ".git", "gitdir: ");
    if (!named || !plan_trace(plan, named, &trace) || plan_writable(plan, trace.path))
        return;
    const bool linked = is_worktree_of(trace.path, top);
    AUTO_FREE char *above = path_parent(trace.path);
    AUTO_FREE char *common = linked ? path_parent(above) : xstrdup(trace.path);
    if ((!linked && !is_submodule_at(trace.path, top)) || !look_exists(common, "objects") ||
        !look_exists(common, "HEAD"))
        return;
    plan_read_traced(plan, &trace);
    grant_repository(plan, common, linked ? trace.path : NULL);
}

/* The nearest folder above the workspace that has a `.git`. A repository of dot files at the top of
 * a home is no project's, and git trusts none that belongs to another user. */
static char *find_top(const Plan *plan, Trace *dot_git) {
    AUTO_FREE char *top = xstrdup(plan->launch->workspace);
    for (char *slash; (slash = strrchr(top, '/')) != top;) {
        *slash = '\0';
        AUTO_FREE char *path = path_join(top, ".git");
        trace_clear(dot_git);
        if (folder_is_broad(top, (Bounds){"", plan->user_home}))
            return NULL;
        if (trace_path(dot_git, path))
            return dot_git->status.st_uid == plan->launch->uid && !dot_git->links.count
                       ? steal(&top)
                       : NULL;
    }
    return NULL;
}

/* The workspace is a folder of a repository: the rest is shown to be read, and git's own folder to
 * be written. */
static void show_repository_above(Plan *plan) {
    SCOPED(Trace) dot_git = {0};
    AUTO_FREE char *top = find_top(plan, &dot_git);
    if (!top || (S_ISDIR(dot_git.status.st_mode) && !look_exists(dot_git.path, "HEAD")))
        return;
    plan->around = xstrdup(top);
    strings_add(&plan->read, top);
    if (S_ISDIR(dot_git.status.st_mode))
        grant_repository(plan, dot_git.path, NULL);
    else
        follow_git_file(plan, top);
}

void plan_git(Plan *plan) {
    const LaunchSpec *launch = plan->launch;
    SCOPED(Trace) trace = {0};
    LIST_EACH (allowed_path, strings_list(&plan->write)) {
        AUTO_FREE char *repository = path_join(allowed_path, ".git");
        if (!streq(allowed_path, launch->workspace) && look_exists(repository, "HEAD"))
            protect_repository(plan, repository, NULL);
    }
    if (!*launch->workspace)
        return;
    AUTO_FREE char *dot_git = path_join(launch->workspace, ".git");
    const bool exists = trace_path(&trace, dot_git);
    if (exists && !trace.links.count && S_ISREG(trace.status.st_mode)) {
        protect(plan, launch->workspace, LIST(".git"));
        if (launch->command)
            follow_git_file(plan, launch->workspace);
        return;
    }
    protect_repository(plan, dot_git, NULL);
    if (exists)
        plan->git_folder = steal(&trace.path);
    else if (launch->command)
        show_repository_above(plan);
}

void plan_repository(Plan *plan) {
    AUTO_FREE char *top = xstrdup(plan->launch->workspace);
    if (!*top)
        return;
    while (*top && plan_shows(plan, top) && !look_exists(top, ".git"))
        *strrchr(top, '/') = '\0';
    /* With none, the command may make one. */
    plan->repository = xstrdup(*top && plan_shows(plan, top) ? top : plan->launch->workspace);
}
