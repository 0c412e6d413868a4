#include "supervisor/site.h"

#include "protocol/runtime/file.h"
#include "supervisor/listener.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_GROUPS 1024

void site_protect(Workspace *workspace, List programs) {
    LIST_EACH (path, programs) {
        if (list_has(strings_list(&workspace->site.programs), path))
            continue;
        strings_add(&workspace->site.programs, path);
        workspace->configured = false;
    }
}

void site_protect_own(Workspace *workspace) {
    const Supervisor *supervisor = workspace->supervisor;
    Strings *own = &workspace->site.own;
    strings_clear(own);
    strings_add_all(own, LIST(supervisor->config_path, supervisor->state_dir, GUARDRAILS_PATH));
    LIST_EACH (path, strings_list(&supervisor->config->guardrail_files))
        if (!list_has(strings_list(own), path))
            strings_add(own, path);
    strings_clear(&workspace->site.programs);
    for (Role role = ROLE_CLI; role <= ROLE_LAUNCHER; role <<= 1) {
        AUTO_FREE char *name = xprintf("postern-%s", role_name(role));
        strings_add_owned(&workspace->site.programs,
                          executable_path(role == ROLE_CLI ? "postern" : name));
    }
    listeners_protect(supervisor, &workspace->site);
}

static void site_describe(Site *site, const Supervisor *supervisor, uid_t uid, const char *path) {
    gid_t groups[MOST_GROUPS];
    int count = MOST_GROUPS;
    site->workspace = xstrdup(path);
    site->user = account_name(uid);
    site->home = xstrdup(supervisor->home);
    const struct passwd *account = getpwuid(uid);
    if (!account || getgrouplist(site->user, account->pw_gid, groups, &count) < 0)
        return;
    for (int i = 0; i < count; i++) {
        const struct group *group = getgrgid(groups[i]);
        strings_add_owned(&site->groups,
                          group ? xstrdup(group->gr_name) : xprintf("%u", groups[i]));
    }
}

/* Under root, work is done as the user who asked for it, or else as the folder's owner. */
static void take_account(Workspace *workspace, uid_t uid, gid_t gid) {
    const struct passwd *owner = getpwuid(uid);
    gid_t otherwise = gid ? gid : workspace->supervisor->service.gid;
    workspace->account = (Account){uid, owner ? owner->pw_gid : otherwise};
}

bool site_open(Workspace *workspace, const char *path, Error *error) {
    struct stat status;
    site_describe(&workspace->site, workspace->supervisor, workspace->uid, path);
    site_protect_own(workspace);
    workspace->account = (Account){geteuid(), getegid()};
    if (geteuid() == 0 && workspace->uid != 0)
        take_account(workspace, workspace->uid, 0);
    if (workspace_is_global(workspace))
        return true;
    if (streq(path, "/"))
        return error_set(error, "/ cannot be a workspace; name a folder with --workspace");
    if (path_within(path, workspace->supervisor->state_dir))
        return error_set(error,
                         "the workspace %s lies in Postern's state folder; choose another "
                         "with --workspace or --state-dir",
                         path);
    workspace->folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (workspace->folder < 0 || fstat(workspace->folder, &status) < 0)
        return error_errno(error, "cannot use %s as a workspace", path);
    if (workspace->account.uid == 0 && status.st_uid != 0)
        take_account(workspace, status.st_uid, status.st_gid);
    return true;
}

bool site_was_removed(const Workspace *workspace) {
    struct stat held, named;
    return !workspace_is_global(workspace) &&
           (fstat(workspace->folder, &held) < 0 || stat(workspace->site.workspace, &named) < 0 ||
            held.st_dev != named.st_dev || held.st_ino != named.st_ino);
}
