/* The workspace's repository: what stays read-only in it, and where a linked worktree keeps it. */
#include "supervisor/launcher/plan/gitconfig.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* An index is sorted, so dot files come early, and no launch reads a large one whole. */
#define INDEX_HEAD_BYTES MIB
#define MAX_TRACKED_BYTES (64 * KIB)

/* Each makes git run something, or tells it where to find what does. */
static const List steering_files =
    LIST("hooks", "config", "config.worktree", "commondir", "modules/*/hooks", "modules/*/config",
         "worktrees/*/config.worktree", "worktrees/*/commondir", "worktrees/*/gitdir");

static void protect(Plan *plan, const char *folder, List patterns) {
    LIST_EACH (ending, patterns) {
        Buf pattern = {0};
        for (const char *at = folder; *at; at++) {
            if (strchr("\\*?[", *at))
                buf_putc(&pattern, '\\');
            buf_putc(&pattern, *at);
        }
        buf_printf(&pattern, "/%s", ending);
        strings_add_owned(&plan->patterns, buf_take(&pattern));
    }
}

/* The path that a one-line file in `folder` gives after `label`. */
static char *read_pointer(const char *folder, const char *name, const char *label) {
    AUTO_FREE char *path = path_join(folder, name);
    SCOPED(Buf) text = {0};
    if (!read_regular(path, PATH_MAX, &text) || !text.len || !starts_with(text.data, label))
        return NULL;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    return path_join(folder, text.data + strlen(label));
}

/* Anyone in the workspace can write a `.git` file. It is believed only if the repository, which
 * they cannot write, points back at it. Returns the worktree's own git folder. */
static char *allowed_path_worktree(Plan *plan, const char *dot_git) {
    SCOPED(Trace) trace = {0};
    AUTO_FREE char *named = read_pointer(plan->launch->workspace, ".git", "gitdir: ");
    if (!named || !plan_trace(plan, named, &trace) || plan_writable(plan, trace.path))
        return NULL;
    AUTO_FREE char *worktrees = path_parent(trace.path);
    AUTO_FREE char *common = path_parent(worktrees);
    AUTO_FREE char *back = read_pointer(trace.path, "gitdir", "");
    AUTO_FREE char *real_back = back ? realpath(back, NULL) : NULL;
    if (!real_back || !streq(real_back, dot_git) || !streq(path_name(worktrees), "worktrees") ||
        !path_exists(common, "objects") || !path_exists(common, "HEAD"))
        return NULL;
    plan_read_traced(plan, &trace);
    strings_add(&plan->write, common);
    protect(plan, common, steering_files);
    return steal(&trace.path);
}

void plan_git(Plan *plan) {
    const LaunchSpec *launch = plan->launch;
    LIST_EACH (allowed_path, strings_list(&plan->write)) {
        AUTO_FREE char *repository = path_join(allowed_path, ".git");
        if (!streq(allowed_path, launch->workspace) && path_exists(repository, "HEAD"))
            protect(plan, repository, steering_files);
    }
    if (!*launch->workspace)
        return;
    AUTO_FREE char *dot_git = path_join(launch->workspace, ".git");
    AUTO_FREE char *linked = NULL;
    struct stat status;
    if (lstat(dot_git, &status) == 0 && S_ISREG(status.st_mode)) {
        protect(plan, launch->workspace, LIST(".git"));
        linked = launch->command ? allowed_path_worktree(plan, dot_git) : NULL;
    } else {
        protect(plan, dot_git, steering_files);
    }
    if (launch->command)
        gitconfig_read_user(plan, linked ? linked : dot_git);
}

static void read_index(Plan *plan) {
    SCOPED(Trace) trace = {0};
    AUTO_FREE char *linked = read_pointer(plan->repository, ".git", "gitdir: ");
    AUTO_FREE char *path =
        linked ? path_join(linked, "index") : path_join(plan->repository, ".git/index");
    if (!plan_trace(plan, path, &trace) || !plan_shows(plan, trace.path) ||
        !S_ISREG(trace.status.st_mode))
        return;
    AUTO_CLOSE int fd = open_real(trace.path, O_RDONLY | O_NONBLOCK);
    ssize_t length = read(fd, buf_reserve(&plan->index, INDEX_HEAD_BYTES), INDEX_HEAD_BYTES);
    buf_resize(&plan->index, length < 0 ? 0 : (size_t)length);
}

void plan_repository(Plan *plan) {
    AUTO_FREE char *top = xstrdup(plan->launch->workspace);
    if (!*top)
        return;
    while (*top && plan_shows(plan, top) && !path_exists(top, ".git"))
        *strrchr(top, '/') = '\0';
    /* With none, the command may make one. */
    plan->repository = xstrdup(*top && plan_shows(plan, top) ? top : plan->launch->workspace);
    bool masks = false;
    LIST_EACH (path, strings_list(&plan->hidden))
        masks |= path_within(path, plan->repository);
    if (masks && plan->launch->command)
        read_index(plan);
}

/* An entry of the index has its size, a SHA-1, its name's length and its name, the numbers
 * big-endian. */
size_t plan_tracked_size(const Plan *plan, const char *path) {
    const size_t size_to_name = 4 + 20;
    SCOPED(Buf) wanted = {0};
    uint32_t size;
    if (!plan->index.len || !path_within(path, plan->repository) || streq(path, plan->repository))
        return 0;
    const char *name = path + strlen(plan->repository) + 1;
    buf_put(&wanted, (Str){(char[]){(char)(strlen(name) >> 8), (char)strlen(name)}, 2});
    buf_put(&wanted, (Str){name, strlen(name) + 1});
    const char *found = memmem(plan->index.data, plan->index.len, wanted.data, wanted.len);
    if (!found || (size_t)(found - plan->index.data) < size_to_name)
        return 0;
    memcpy(&size, found - size_to_name, sizeof(size));
    return be32toh(size) <= MAX_TRACKED_BYTES ? be32toh(size) : 0;
}
