#include "supervisor/daemon/workspace/workspace_context.h"

#include "protocol/base/file.h"
#include "protocol/config/pattern.h"
#include "protocol/config/protect.h"
#include "supervisor/daemon/connectors/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_MOVED 128

void workspace_context_protect(Workspace *workspace, List programs) {
    LIST_EACH (path, programs) {
        if (list_has(strings_list(&workspace->ctx.programs), path))
            continue;
        strings_add(&workspace->ctx.programs, path);
        workspace->configured = false;
    }
}

void workspace_context_protect_moved(Workspace *workspace, List environment) {
    WorkspaceContext *ctx = &workspace->ctx;
    LIST_EACH (assignment, environment) {
        const char *value = protect_is_moved_by(assignment) ? strchr(assignment, '=') + 1 : "";
        if (!*value || strlen(value) >= PATH_MAX || ctx->moved.count == MAX_MOVED)
            continue;
        WITH_RIGHTS_OF(workspace->service_user);
        AUTO_FREE char *spelt = path_as_spelt(value, ctx->workspace, ctx->home);
        AUTO_FREE char *real = realpath(spelt, NULL);
        AUTO_FREE char *moved =
            xprintf("%.*s%s", (int)(value - assignment), assignment, real ?: spelt);
        if (list_has(strings_list(&ctx->moved), moved))
            continue;
        strings_add(&ctx->moved, moved);
        workspace->configured = false;
    }
}

void workspace_context_protect_own(Workspace *workspace) {
    const Supervisor *supervisor = workspace->supervisor;
    Strings *own = &workspace->ctx.own;
    strings_clear(own);
    strings_add_all(own, LIST(supervisor->config_path, supervisor->state_dir, GUARDRAILS_PATH));
    LIST_EACH (path, strings_list(&supervisor->config->guardrail_files))
        strings_add_once(own, path);
    strings_clear(&workspace->ctx.programs);
    for (Role role = ROLE_CLI; role <= ROLE_LAST; role <<= 1) {
        AUTO_FREE char *name = xprintf("postern-%s", role_name(role));
        strings_add_owned(&workspace->ctx.programs,
                          executable_path(role == ROLE_CLI ? "postern" : name));
    }
    listeners_protect(supervisor, &workspace->ctx);
}

static char *home_of(uid_t uid) {
    const struct passwd *account = getpwuid(uid);
    const char *home = account && account->pw_dir[0] == '/' ? account->pw_dir : "/nonexistent";
    return realpath(home, NULL) ?: xstrdup(home);
}

static void workspace_context_describe(Workspace *workspace, const char *path) {
    WorkspaceContext *ctx = &workspace->ctx;
    Identity member = workspace->identity;
    ctx->workspace = xstrdup(path);
    ctx->user = account_name(workspace->identity.uid);
    ctx->home = workspace->service_user ? home_of(workspace->identity.uid)
                                        : xstrdup(workspace->supervisor->home);
    if (workspace->service_user)
        strings_add_owned(&ctx->groups, group_name(member.gid));
    else
        identity_of_account(&member, workspace->identity.uid, NOBODY);
    identity_name_groups(&member, &ctx->groups);
}

/* This is for the message. The reviewer and the launcher use the service user's rights too, so a
 * path that changes after it gains nothing. */
bool workspace_context_admits(const Identity *service_user, const char *path, Error *error) {
    if (!service_user)
        return true;
    WITH_RIGHTS_OF(service_user);
    AUTO_CLOSE int folder = open_real(path, O_RDONLY | O_DIRECTORY);
    AUTO_CLOSE int inside = folder < 0 ? -1 : openat(folder, ".", O_PATH | O_CLOEXEC);
    AUTO_FREE char *real = inside < 0 ? NULL : realpath(path, NULL);
    if (!real)
        return error_errno(error, "you cannot use %s as a workspace", path);
    return streq(real, path) || error_set(error, "the workspace %s is no real path", path);
}

/* Under root, work is done as the user who asked for it, or else as the folder's owner. */
static void take_account(Workspace *workspace, uid_t uid, gid_t gid) {
    const struct passwd *owner = getpwuid(uid);
    gid_t otherwise = gid ? gid : workspace->supervisor->multiuser.connector.gid;
    workspace->account = (Account){uid, owner ? owner->pw_gid : otherwise};
}

bool workspace_context_open(Workspace *workspace, const char *path, Error *error) {
    struct stat status;
    workspace_context_describe(workspace, path);
    workspace_context_protect_own(workspace);
    if (!workspace_is_global(workspace))
        workspace_context_protect_moved(workspace, (List)environ);
    WITH_RIGHTS_OF(workspace->service_user);
    workspace->account = (Account){geteuid(), getegid()};
    if (geteuid() == 0 && workspace->identity.uid != 0)
        take_account(workspace, workspace->identity.uid, 0);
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

/* Other errors say nothing about the folder: a parent may be unsearchable for a moment, or a
 * network file system slow or in trouble. */
bool workspace_context_was_removed(const Workspace *workspace) {
    struct stat held, named;
    if (workspace_is_global(workspace))
        return false;
    if (stat(workspace->ctx.workspace, &named) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    /* NFS says ESTALE of a folder that another machine removed. */
    if (fstat(workspace->folder, &held) < 0)
        return errno == ESTALE;
    return held.st_dev != named.st_dev || held.st_ino != named.st_ino;
}
