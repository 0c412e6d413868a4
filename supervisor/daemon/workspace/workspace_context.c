#include "supervisor/daemon/workspace/workspace_context.h"
#include "supervisor/journal/journal.h"

#include "protocol/base/file.h"
#include "protocol/config/config_file.h"
#include "supervisor/daemon/connectors/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

void workspace_context_protect(Workspace *workspace, List programs) {
    LIST_EACH (path, programs) {
        if (list_has(strings_list(&workspace->ctx.programs), path))
            continue;
        strings_add(&workspace->ctx.programs, path);
        workspace->configured = false;
    }
}

void workspace_context_protect_moved(Workspace *workspace, const Place *place) {
    Strings *known = &workspace->ctx.moved;
    VEC_EACH (moved, &place->moved) {
        if (known->count == MAX_MOVED || list_has(strings_list(known), *moved))
            continue;
        strings_add(known, *moved);
        workspace->configured = false;
    }
}

void workspace_context_protect_own(Workspace *workspace) {
    const Supervisor *supervisor = workspace->supervisor;
    Strings *own = &workspace->ctx.own;
    strings_clear(own);
    strings_add_all(own, LIST(supervisor->config_path, supervisor->state_dir, GUARDRAILS_PATH));
    /* The next start or reload follows the links in these names, so no sandbox may change one. */
    LIST_EACH (name, LIST(supervisor->config_name ?: "", getenv(GUARDRAILS_VARIABLE)))
        if (name[0] == '/')
            strings_add_once(own, name);
    guardrails_folders(own);
    LIST_EACH (path, strings_list(&supervisor->config->guardrail_files))
        strings_add_once(own, path);
    strings_clear(&workspace->ctx.programs);
    for (Role role = ROLE_CLI; role <= ROLE_LAST; role <<= 1) {
        AUTO_FREE char *name = xprintf("postern-%s", role_name(role));
        strings_add_owned(&workspace->ctx.programs,
                          executable_path(role == ROLE_CLI ? "postern" : name));
    }
    /* It has no link, and so no role. */
    strings_add_owned(&workspace->ctx.programs, executable_path("postern-query"));
    LIST_EACH (name, LIST("postern-git", "postern-git-helper", "postern-exporter"))
        strings_add_owned(&workspace->ctx.programs, executable_path(name));
    listeners_protect(supervisor, &workspace->ctx);
}

static void workspace_context_describe(Workspace *workspace, const Place *place) {
    WorkspaceContext *ctx = &workspace->ctx;
    Identity member = workspace->identity;
    ctx->workspace = xstrdup(place->path);
    ctx->user = account_name(workspace->identity.uid);
    ctx->home = xstrdup(place->home);
    if (workspace->service_user)
        strings_add_owned(&ctx->groups, group_name(member.gid));
    else
        identity_of_account(&member, workspace->identity.uid, NOBODY);
    identity_name_groups(&member, &ctx->groups);
}

/* Under root, work is done as the user who asked for it, or else as the folder's owner. */
static void take_account(Workspace *workspace, uid_t uid, gid_t gid) {
    const struct passwd *owner = getpwuid(uid);
    gid_t otherwise = gid ? gid : workspace->supervisor->multiuser.connector.gid;
    workspace->account = (Account){uid, owner ? owner->pw_gid : otherwise};
}

/* From what the kernel remembers, so that it cannot hang. */
static bool look_at(int folder, struct statx *status) {
    return statx(folder, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_UID | STATX_GID,
                 status) == 0;
}

bool workspace_context_open(Workspace *workspace, const Place *place, Error *error) {
    const char *path = place->path;
    struct statx status;
    workspace_context_describe(workspace, place);
    workspace_context_protect_own(workspace);
    workspace_context_protect_moved(workspace, place);
    workspace->account = (Account){geteuid(), getegid()};
    if (workspace->service_user)
        workspace->account = (Account){workspace->identity.uid, workspace->identity.gid};
    else if (geteuid() == 0 && workspace->identity.uid != 0)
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
    workspace->folder = fcntl(place->folder, F_DUPFD_CLOEXEC, 0);
    if (workspace->folder < 0 || !look_at(workspace->folder, &status))
        return error_errno(error, "cannot use %s as a workspace", path);
    workspace->folder_path = fd_path(workspace->folder);
    if (workspace->account.uid == 0 && status.stx_uid != 0)
        take_account(workspace, status.stx_uid, status.stx_gid);
    /* For its hooks, whose user may not be able to. Each launch and each hook tries again. */
    journal_folder_make(workspace->supervisor->state_dir, workspace->account.uid,
                        workspace->account.gid, IGNORE_ERROR);
    return true;
}

bool workspace_context_was_removed(const Workspace *workspace) {
    AUTO_FREE char *now = workspace->folder_path ? fd_path(workspace->folder) : NULL;
    return now && !streq(now, workspace->folder_path);
}

bool workspace_context_is_at(const Workspace *workspace, const Place *place) {
    struct statx held, named;
    return workspace_is_global(workspace) ||
           (look_at(workspace->folder, &held) && look_at(place->folder, &named) &&
            held.stx_ino == named.stx_ino && held.stx_dev_major == named.stx_dev_major &&
            held.stx_dev_minor == named.stx_dev_minor);
}
