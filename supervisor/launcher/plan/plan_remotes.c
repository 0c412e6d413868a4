/*
 * Puts Postern's helper where git looks for the programs that reach a remote. That takes no URL
 * rule and no setting in the repository, so its remotes look as they do outside.
 */
#include "protocol/ipc/git.h"
#include "supervisor/launcher/plan/plan.h"
#include "supervisor/launcher/plan/program.h"

#include "supervisor/launcher/plan/look.h"

#define MAX_GIT_PROGRAMS 1024

static const List stood_in_for =
    LIST("git-remote-http", "git-remote-https", "git-upload-pack", "git-receive-pack");

static void add_link(Plan *plan, const char *name, const char *target) {
    AUTO_FREE char *place = path_join(GIT_FOLDER, name);
    AUTO_FREE char *text = xprintf(PLAN_LINK "%s", target);
    plan_add_file(plan, place, text);
}

static void add_program(Plan *plan, const char *name, const char *target) {
    strings_add(&plan->git_names, name);
    strings_add(&plan->git_targets, target);
}

static char *find_on_path(const Plan *plan, const char *name) {
    return program_find(name, look_variable(plan->launch->env, "PATH"), "/", IGNORE_ERROR);
}

/* What `git --exec-path` would print. A wrapper on the PATH stands for the system's git. */
static char *find_exec_path(const Plan *plan) {
    AUTO_FREE char *git = find_on_path(plan, "git");
    AUTO_FREE char *real = git ? look_realpath(git) : NULL;
    AUTO_FREE char *bin = real ? path_parent(real) : NULL;
    LIST_EACH (folder, LIST(bin, "/usr/bin")) {
        LIST_EACH (part, LIST("../libexec/git-core", "../lib/git-core")) {
            AUTO_FREE char *path = path_join(folder, part);
            SCOPED(Trace) trace = {0};
            if (plan_trace(plan, path, &trace) && plan_shows(plan, trace.path))
                return steal(&trace.path);
        }
    }
    return NULL;
}

void plan_remotes(Plan *plan) {
    const LaunchSpec *launch = plan->launch;
    if (!launch->command || launch->read_only || !plan->git_folder ||
        !plan_writable(plan, plan->git_folder))
        return;
    AUTO_FREE char *helper = executable_path("postern-git-helper");
    AUTO_FREE char *real = find_exec_path(plan);
    AUTO_FREE char *lfs = find_on_path(plan, "git-lfs");
    DIR *programs = real ? look_opendir(real) : NULL;
    if (!programs)
        return;
    plan_read(plan, helper);
    add_link(plan, GIT_REAL_PROGRAMS, real);
    add_link(plan, GIT_SSH, helper);
    LIST_EACH (name, stood_in_for)
        add_program(plan, name, helper);
    if (lfs) {
        add_link(plan, GIT_REAL_LFS, lfs);
        add_program(plan, "git-lfs", helper);
    }
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(programs)) && count++ < MAX_GIT_PROGRAMS;) {
        const char *name = entry->d_name;
        AUTO_FREE char *path = path_join(real, name);
        if (name[0] != '.' && !list_has(stood_in_for, name) && !(lfs && streq(name, "git-lfs")))
            add_program(plan, name, path);
    }
    closedir(programs);
}
