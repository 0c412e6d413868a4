#include "supervisor/daemon/workspace/pool.h"

#include "supervisor/daemon/workspace/binder.h"
#include "supervisor/daemon/workspace/process.h"
#include "supervisor/daemon/workspace/session.h"
#include "supervisor/daemon/workspace/workspace_context.h"

#define ASK_AGAIN_MS 900

static bool is_staying_server(const Process *process) {
    return process->launch->server[0] && process->started && !process->stopping &&
           !process->reclaiming;
}

/* A busy one is passed over, so that a pool of busy servers rests until the next tick. */
static bool may_ask(const Process *process) {
    return clock_ms() - process->asked_ms >= ASK_AGAIN_MS;
}

static void reclaim(Process *process) {
    process->reclaiming = true;
    process->asked_ms = clock_ms();
    link_send(workspace_link(process->workspace), server_reclaim, .id = process->id);
}

/* Asks for the stale ones, counts the rest, and finds the one to ask next. */
static size_t pool_sweep(const Supervisor *supervisor, uid_t uid, Process **oldest) {
    size_t count = 0;
    const Workspace *workspace;
    Process *process;
    *oldest = NULL;
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry) {
        TAILQ_FOREACH (process, &workspace->processes, entry) {
            if (workspace->identity.uid != uid || workspace->ending || !is_staying_server(process))
                continue;
            if (process->stale && !sessions_find_launch(workspace, process->launch->key.hex)) {
                if (may_ask(process))
                    reclaim(process);
            } else if (!process->launch->global) {
                count++;
                if (may_ask(process) && (!*oldest || process->used_ms < (*oldest)->used_ms))
                    *oldest = process;
            }
        }
    }
    return count;
}

void pool_trim(Supervisor *supervisor, uid_t uid) {
    Process *oldest;
    while (pool_sweep(supervisor, uid, &oldest) > supervisor->config->limits.connections && oldest)
        reclaim(oldest);
}

void pool_take_use(Workspace *workspace, const Message_server_used *used) {
    Process *process = process_find(workspace, used->id);
    if (!process)
        return;
    uint64_t now = clock_ms();
    process->used_ms = used->busy ? now : MIN(used->used_ms, now);
    if (!process->reclaiming)
        return;
    process->reclaiming = false;
    if (!used->busy) /* only newer than was known: it may still be the oldest */
        process->asked_ms = 0;
    pool_trim(workspace->supervisor, workspace->identity.uid);
}

void pool_check_end(Workspace *workspace) {
    VEC_EACH (check, &workspace->checks)
        binder_free(*check);
    VEC_EACH (launch, &workspace->checked)
        launch_drop(*launch);
    vec_clear(&workspace->checks);
    vec_clear(&workspace->checked);
}

void pool_check(Workspace *workspace) {
    const Process *process;
    pool_check_end(workspace);
    TAILQ_FOREACH (process, &workspace->processes, entry) {
        Launch *launch = process->launch;
        if (!launch->server[0])
            continue;
        vec_push(&workspace->checked, launch_keep(launch));
        vec_push(&workspace->checks,
                 binder_new(workspace, &(BinderQuery){strings_list(&launch->variables),
                                                      launch->umask, launch->server}));
    }
}

/* One that began after pool_check() is current if a session still comes to it. */
static bool is_current(const Workspace *workspace, const Launch *launch) {
    VEC_EACH (check, &workspace->checks)
        VEC_EACH (fresh, &(*check)->launches)
            if (!(*fresh)->problem && streq((*fresh)->key.hex, launch->key.hex))
                return true;
    return !workspace_is_global(workspace) && sessions_find_launch(workspace, launch->key.hex);
}

void pool_reload(Workspace *workspace) {
    Process *process;
    TAILQ_FOREACH (process, &workspace->processes, entry) {
        if (!process->launch->server[0])
            continue;
        process->stale = !is_current(workspace, process->launch);
        workspace_context_protect(workspace, strings_list(&process->launch->programs));
    }
    pool_check_end(workspace);
}
