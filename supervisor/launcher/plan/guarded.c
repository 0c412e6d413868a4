#include "supervisor/launcher/plan/guarded.h"

#include "protocol/config/pattern.h"

#include "supervisor/launcher/plan/look.h"

#define MAX_LOOKED_AT 256

void plan_guard(Plan *plan, const char *path) {
    SCOPED(Trace) trace = {0};
    trace_path(&trace, path);
    if (!path_within(plan->launch->workspace, trace.path))
        strings_add(&trace.links, trace.path);
    LIST_EACH (found, strings_list(&trace.links))
        if (plan_writable(plan, found))
            strings_add_once(&plan->guarded, found);
}

/* The monitor judges each path there by the link's name, so .claude protects only its settings. */
static void guard_link(Plan *plan, const char *path) {
    SCOPED(Trace) trace = {0};
    trace_path(&trace, path);
    LIST_EACH (link, strings_list(&trace.links))
        if (!streq(link, path) && plan_writable(plan, link))
            strings_add_once(&plan->guarded, link);
    if (plan_writable(plan, trace.path))
        strings_add_owned(&plan->guarded,
                          xprintf(GUARDED_ALIAS "%s" GUARDED_BELOW "%s", trace.path, path + 1));
}

void plan_guard_lead(Plan *plan, const char *path) {
    AUTO_FREE char *top = path_parent(path);
    if (!path_ends_with(path, "/.git")) {
        guard_link(plan, path);
        return;
    }
    AUTO_FREE char *spelt = git_pointer_read(top, ".git", "gitdir: ");
    AUTO_FREE char *folder = spelt ? path_as_spelt(spelt, top, "/") : NULL;
    if (folder && plan_writable(plan, folder))
        strings_add_owned(&plan->guarded, xprintf(GUARDED_WAY "%s", folder));
}

static void add_inode(const struct stat *status, Strings *guarded) {
    if (S_ISREG(status->st_mode) && status->st_nlink > 1)
        strings_add_owned(guarded, xprintf(GUARDED_INODE "%ju:%ju", (uintmax_t)status->st_dev,
                                           (uintmax_t)status->st_ino));
}

/* Of a file, or of the files in a folder. */
static void add_inodes(const char *path, Strings *guarded) {
    struct stat status;
    if (!look_count_names(path, &status))
        return;
    add_inode(&status, guarded);
    DIR *folder = S_ISDIR(status.st_mode) ? look_opendir(path) : NULL;
    const struct dirent *entry;
    for (int count = 0; folder && count < MAX_LOOKED_AT && (entry = readdir(folder)); count++) {
        AUTO_FREE char *inside = path_join(path, entry->d_name);
        if (entry->d_type != DT_DIR && look_count_names(inside, &status))
            add_inode(&status, guarded);
    }
    if (folder)
        closedir(folder);
}

/* The monitor knows the rest by their names, and git's by their content. */
static bool is_unknown(const Plan *plan, const Protections *protections, const char *path) {
    return plan_writable(plan, path) && !strstr(path, "/.git/") && !path_ends_with(path, "/.git") &&
           !(plan->git_folder && path_within(path, plan->git_folder)) &&
           !protections_find_below(protections, path, true).kind;
}

static void add_unknown(const Plan *plan, const Protections *protections, Strings *guarded) {
    LIST_EACH (path, strings_list(&plan->hidden)) {
        if (!list_has(plan->launch->own, path))
            add_inodes(path, guarded);
        if (is_unknown(plan, protections, path))
            strings_add_owned(guarded, xprintf(GUARDED_SECRET "%s", path));
    }
    LIST_EACH (path, strings_list(&plan->readonly)) {
        add_inodes(path, guarded);
        if (is_unknown(plan, protections, path))
            strings_add(guarded, path);
    }
    for (size_t i = 0; i < plan->absent.count; i++) {
        const char *path = plan->absent.data[i], *below = plan->below.data[i];
        if (is_unknown(plan, protections, path))
            strings_add_owned(guarded, xprintf("%s%s%s", path, *below ? GUARDED_BELOW : "", below));
    }
    LIST_EACH (path, strings_list(&plan->pinned)) {
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode) &&
            is_unknown(plan, protections, path))
            strings_add(guarded, path);
    }
}

void plan_guard_own(Plan *plan) {
    LIST_EACH (path, plan->launch->own)
        add_inodes(path, &plan->guarded);
}

static bool is_above_a_mask(const Plan *plan, const char *folder) {
    LIST_EACH (path, strings_list(&plan->hidden))
        if (path_within(path, folder))
            return true;
    return false;
}

void plan_leave_to_monitor(Plan *plan, const Protections *protections) {
    add_unknown(plan, protections, &plan->guarded);
    SCOPED(Strings) pinned = plan->pinned;
    plan->pinned = (Strings){0};
    LIST_EACH (path, strings_list(&pinned))
        if (is_above_a_mask(plan, path))
            strings_add(&plan->pinned, path);
    Strings *spared[] = {&plan->readonly, &plan->sealed, &plan->unsealed, &plan->absent,
                         &plan->below};
    for (size_t i = 0; i < COUNT(spared); i++)
        strings_clear(spared[i]);
}
