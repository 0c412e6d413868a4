#include "supervisor/launcher/enforce/git_socket.h"

#include "protocol/config/environment.h"
#include "protocol/ipc/git.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_PATH SANDBOX_SETTINGS "/" GIT_FOLDER "/" GIT_SOCKET

static int listener = -1; /* from its making to its report */

static bool has_helper(const Plan *plan) {
    return list_has(strings_list(&plan->file_names), GIT_FOLDER "/" GIT_SSH);
}

bool git_socket_make(const Plan *plan, Error *error) {
    const struct sockaddr_un address = {AF_UNIX, SOCKET_PATH};
    if (!has_helper(plan))
        return true;
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Only this sandbox can enter the folder. */
    return (listener >= 0 &&
            bind(listener, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
            chmod(SOCKET_PATH, 0666) == 0 && listen(listener, SOMAXCONN) == 0) ||
           error_errno(error, "cannot make git's socket");
}

void git_socket_report(const Plan *plan, Link *launcher) {
    if (listener >= 0)
        link_send(launcher, git_listener, .sandbox_id = plan->launch->sandbox_id,
                  .top = plan->repository, .git_folder = plan->git_folder,
                  .writable = strings_list(&plan->write), .listener = steal_fd(&listener));
}

bool git_socket_allow(Landlock *ruleset, Error *error) {
    return landlock_allow(ruleset, SOCKET_PATH, ACCESS_WRITE, error);
}

bool git_socket_distrust(const Sandbox *sandbox, Error *error) {
    const Plan *plan = sandbox->plan;
    const LaunchSpec *launch = plan->launch;
    if (sandbox->monitored || launch->read_only || !launch->workspace[0] || !launch->journal[0])
        return true;
    const char *top = plan->git_folder ? plan->repository : launch->workspace;
    AUTO_CLOSE int journal = open(launch->journal, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    reach_as_account(launch);
    const bool is_read_only = sandbox->kind == SANDBOX_NAMESPACES && path_exists(top, ".git");
    /* An account that cannot reach the folder is served no remote there. */
    const bool marked = is_read_only || git_mark_put(journal, top, "") || errno == EACCES ||
                        error_errno(error, "cannot write in %s", launch->journal);
    reach_as_launcher();
    return marked;
}

void git_socket_variables(const Sandbox *sandbox, Strings *env) {
    if (!sandbox->settings || !has_helper(sandbox->plan))
        return;
    AUTO_FREE char *folder = path_join(sandbox->settings, GIT_FOLDER);
    AUTO_FREE char *ssh = path_join(folder, GIT_SSH);
    SCOPED(Strings) own = {0};
    Buf command = {0};
    buf_puts(&command, "GIT_SSH_COMMAND=");
    buf_put_shell_word(&command, ssh);
    strings_add_owned(&own, buf_take(&command));
    strings_add(&own, "GIT_SSH_VARIANT=ssh");
    strings_add_owned(&own, xprintf("GIT_EXEC_PATH=%s/" GIT_PROGRAMS, folder));
    strings_add_owned(&own, xprintf(GIT_FOLDER_VARIABLE "=%s", folder));
    strings_add_owned(&own,
                      xprintf(GIT_LAUNCH_VARIABLE "=%ju", (uintmax_t)sandbox->plan->launch->id));
    LIST_EACH (entry, strings_list(&own))
        environment_add(env, entry);
}
