#include "supervisor/daemon/control/orphan.h"

#include "protocol/base/log.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/workspace/workspace.h"

#include <errno.h>
#include <sys/stat.h>

#define LOOK_MS 500

/* A file that cannot be looked at for another reason is taken to be there. `held` may be NULL. */
static bool has_gone(const char *state_dir, const char *name, const struct stat *held) {
    AUTO_FREE char *path = path_join(state_dir, name);
    struct stat now;
    if (stat(path, &now) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return held && (now.st_ino != held->st_ino || now.st_dev != held->st_dev);
}

Orphan orphan_check(const Supervisor *supervisor) {
    struct stat lock;
    if (!supervisor->orphan_look || fstat(supervisor->lock, &lock) < 0)
        return ORPHAN_NO;
    if (has_gone(supervisor->state_dir, STATE_LOCK, &lock))
        return ORPHAN_WITHOUT_FOLDER;
    return has_gone(supervisor->state_dir, STATE_SOCKET, NULL) ? ORPHAN_WITHOUT_SOCKET : ORPHAN_NO;
}

static void on_look(void *context) {
    Supervisor *supervisor = context;
    if (orphan_check(supervisor) == ORPHAN_NO) {
        audit_check_folder(supervisor);
        timer_start(supervisor->orphan_look, LOOK_MS);
        return;
    }
    AUTO_FREE char *reason =
        xprintf("Postern has stopped, since files of its state folder %s were deleted or moved. "
                "Start the agent again",
                supervisor->state_dir);
    log_line("%s", reason);
    TAILQ_EACH_SAFE (workspace, &supervisor->workspaces, entry)
        workspace_end(workspace, reason);
    supervisor->drain.orphaned = true;
    supervisor_stop(supervisor);
}

void orphan_watch(Supervisor *supervisor) {
    supervisor->orphan_look = timer_new(on_look, supervisor);
    timer_start(supervisor->orphan_look, LOOK_MS);
}
