/* Starting a workspace's launchers, and keeping them wired and configured. */
#include "supervisor/daemon/workspace/process.h"

#include "protocol/base/file.h"
#include "supervisor/daemon/workspace/workspace.h"

/* For the index of secrets. A launcher does without, if it must. */
static void wire_launcher(const Workspace *workspace, const Child *launcher) {
    int ends[2];
    if (!launcher || !workspace->reviewer.child || !link_pair(ends, IGNORE_ERROR))
        return;
    link_send(workspace->reviewer.child->link, wire, .role = ROLE_LAUNCHER, .link = ends[0]);
    link_send(launcher->link, wire, .role = ROLE_REVIEWER, .link = ends[1]);
}

void launchers_wire(const Workspace *workspace) {
    const RunSandbox *run;
    const Process *process;
    TAILQ_FOREACH (run, &workspace->run_sandboxes, entry)
        wire_launcher(workspace, run->launcher);
    TAILQ_FOREACH (process, &workspace->processes, entry)
        if (!process->run)
            wire_launcher(workspace, process->launcher);
}

void launchers_configure(Workspace *workspace) {
    const RunSandbox *run;
    const Process *process;
    TAILQ_FOREACH (run, &workspace->run_sandboxes, entry)
        workspace_send_config(workspace, run->launcher);
    TAILQ_FOREACH (process, &workspace->processes, entry)
        if (!process->run)
            workspace_send_config(workspace, process->launcher);
}

Child *launcher_start(Workspace *workspace, const ChildHandler *handler, bool quiet, Error *error) {
    AUTO_FREE char *homes = xprintf("%s/" STATE_HOMES, workspace->supervisor->state_dir);
    const ChildSpec spec = {.role = ROLE_LAUNCHER,
                            .acts_for = workspace,
                            .ctx = &workspace->ctx,
                            .quiet = quiet,
                            .handler = *handler};
    Child *launcher =
        folder_make(homes, error) ? child_start(workspace->supervisor, &spec, error) : NULL;
    wire_launcher(workspace, launcher);
    workspace_send_config(workspace, launcher);
    return launcher;
}
