#include "supervisor/daemon/workspace/run_sandbox.h"

#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/process.h"

#define MAX_RUN_SANDBOXES 256
/* An empty one waits this long for the next command of a script, of a hooked agent, and of a
 * connected one. */
#define EMPTY_SCRIPT_MS 1000
#define EMPTY_HOOKED_MS 30000
#define EMPTY_CONNECTED_MS 300000

#define TOO_WIDE "a reload took away something that its sandbox allowed"

static bool is_for(const RunSandbox *run, const char *scope, const char *caller) {
    return !run->ending && streq(run->scope, scope) && str_equal(str(run->caller), str(caller));
}

static RunSandbox *run_sandbox_find(const Workspace *workspace, const char *scope,
                                    const char *caller) {
    RunSandbox *run;
    TAILQ_FOREACH (run, &workspace->run_sandboxes, entry)
        if (is_for(run, scope, caller))
            break;
    return run;
}

/* With no `slot`, in the whole run. `last` may be NULL. */
static size_t count_processes(const RunSandbox *run, const SandboxSlot *slot,
                              const Process **last) {
    size_t count = 0;
    const Process *process;
    TAILQ_FOREACH (process, &run->workspace->processes, entry) {
        if (process->run != run || (slot && process->slot != slot))
            continue;
        count++;
        if (last)
            *last = process;
    }
    return count;
}

static bool holds_something(const RunSandbox *run) {
    return run->has_files || count_processes(run, NULL, NULL) > 0;
}

static void slot_free(RunSandbox *run, SandboxSlot *slot) {
    TAILQ_REMOVE(&run->slots, slot, entry);
    git_remotes_close(run->git, slot->id);
    egress_release(slot->egress);
    free(slot);
}

static void slot_close_if_vacant(RunSandbox *run, SandboxSlot *slot) {
    if (count_processes(run, slot, NULL) > 0)
        return;
    link_send(child_link(run->launcher), sandbox_close, .sandbox_id = slot->id);
    slot_free(run, slot);
}

/* Takes `socket`, which is -1 with a `problem`. */
static void answer_connect(RunSandbox *run, size_t index, int socket, const char *problem) {
    Client *client;
    TAILQ_FOREACH (client, &run->workspace->supervisor->clients, entry)
        if (client->port_request == run->connecting.data[index])
            break;
    vec_remove(&run->connecting, index);
    if (socket >= 0)
        link_send(client ? client->link : NULL, port_connected, .socket = socket);
    client_done(client, socket >= 0, problem);
}

static void run_sandbox_free(RunSandbox *run) {
    Workspace *workspace = run->workspace;
    TAILQ_REMOVE(&workspace->run_sandboxes, run, entry);
    supervisor_changed(workspace->supervisor);
    while (run->connecting.count)
        answer_connect(run, 0, -1, "the run's sandbox has ended");
    vec_clear(&run->connecting);
    TAILQ_EACH_SAFE (slot, &run->slots, entry)
        slot_free(run, slot);
    git_remotes_free(run->git);
    child_dismiss(&run->launcher);
    free(run->scope);
    free(run->caller);
    free(run);
}

static bool on_launcher_message(void *context, Message *message) {
    RunSandbox *run = context;
    SandboxSlot *slot;
    switch (message->type) {
    case MESSAGE_sandbox_tmp:
        run->has_files = message->sandbox_tmp.has_files;
        return true;
    case MESSAGE_git_listener:
        git_remotes_listen(run->git, &message->git_listener);
        return true;
    case MESSAGE_sandbox_ended:
        git_remotes_close(run->git, message->sandbox_ended.sandbox_id);
        TAILQ_FOREACH (slot, &run->slots, entry)
            if (slot->id == message->sandbox_ended.sandbox_id)
                egress_renew(&slot->egress, false);
        return true;
    case MESSAGE_sandbox_connected:
    case MESSAGE_sandbox_unconnected:
        if (!run->connecting.count)
            return false;
        if (message->type == MESSAGE_sandbox_connected)
            answer_connect(run, 0, steal_fd(&message->sandbox_connected.socket), "");
        else
            answer_connect(run, 0, -1, message->sandbox_unconnected.problem);
        return true;
    default:
        return processes_take(run->workspace, run->launcher, message);
    }
}

static void on_launcher_ended(void *context, Child *child) {
    RunSandbox *run = context;
    Workspace *workspace = run->workspace;
    Process *process;
    TAILQ_FOREACH (process, &workspace->processes, entry)
        if (process->run == run)
            process_leave_sandbox(process);
    run->launcher = NULL;
    run_sandbox_free(run);
    processes_lose(workspace, child);
}

/* If it must, it ends the one that has gone unused the longest. */
static bool make_room(Workspace *workspace, Error *error) {
    size_t count = 0;
    RunSandbox *run, *empty = NULL;
    TAILQ_FOREACH (run, &workspace->run_sandboxes, entry)
        count++;
    if (count < MAX_RUN_SANDBOXES)
        return true;
    TAILQ_FOREACH (run, &workspace->run_sandboxes, entry)
        if ((!empty || run->used_ms < empty->used_ms) && !count_processes(run, NULL, NULL))
            empty = run;
    if (empty)
        run_sandbox_free(empty);
    return empty || error_set(error, "%d runs already have commands running in this workspace",
                              MAX_RUN_SANDBOXES);
}

static uint64_t linger_after(const Session *session) {
    return session->is_hook ? EMPTY_HOOKED_MS : session->rejoinable ? EMPTY_SCRIPT_MS : 0;
}

static RunSandbox *run_sandbox_new(const Session *session, Error *error) {
    Workspace *workspace = session->workspace;
    AUTO_FREE RunSandbox *run = NEW(RunSandbox);
    const ChildHandler handler = {on_launcher_message, on_launcher_ended, run};
    if (!make_room(workspace, error) ||
        !(run->launcher = launcher_start(workspace, &handler, true, error)))
        return NULL;
    run->workspace = workspace;
    run->used_ms = clock_ms();
    run->linger_ms = linger_after(session);
    run->scope = xstrdup(session->scope);
    run->caller = str_dup(str(session->caller.user));
    TAILQ_INIT(&run->slots);
    run->git = git_remotes_new(run);
    TAILQ_INSERT_TAIL(&workspace->run_sandboxes, run, entry);
    return steal(&run);
}

void run_sandbox_expect(const Session *session) {
    if (!session->hosted && !session->workspace->ending &&
        !run_sandbox_find(session->workspace, session->scope, session->caller.user))
        run_sandbox_new(session, IGNORE_ERROR);
}

/* The secrets count, since one command can read the variables of another in its sandbox. */
static Digest slot_key(const Launch *launch, const Message_launch *request) {
    SCOPED(Buf) all = {0};
    buf_printf(&all, "%d%d%d%d%d", launch->sandbox, launch->network, launch->asks_for_hosts,
               request->read_only, request->outer_sandbox);
    const Strings *lists[] = {&launch->read,        &launch->write,  &launch->hosts,
                              &launch->routes,      &launch->egress, &launch->proxies,
                              &launch->fingerprints};
    for (size_t i = 0; i < COUNT(lists); i++) {
        LIST_EACH (item, strings_list(lists[i]))
            buf_printf(&all, "%zu:%s", strlen(item), item);
        buf_putc(&all, ';');
    }
    return digest_of(buf_str(&all));
}

static SandboxSlot *slot_get(RunSandbox *run, Launch *launch, const Message_launch *request,
                             const Process *process) {
    const Digest key = slot_key(launch, request);
    TAILQ_EACH_SAFE (slot, &run->slots, entry) {
        if (request->tools || slot->for_script)
            continue;
        if (!slot->too_wide && streq(slot->key.hex, key.hex))
            return slot;
        if (slot->read_only == request->read_only)
            slot_close_if_vacant(run, slot);
    }
    SandboxSlot *made = NEW(SandboxSlot);
    *made = (SandboxSlot){.id = ++run->workspace->supervisor->serial,
                          .key = key,
                          .read_only = request->read_only,
                          .for_script = request->tools};
    if (!made->read_only)
        made->egress = egress_new(run->workspace, launch, process->run_id, NULL);
    TAILQ_INSERT_HEAD(&run->slots, made, entry);
    return made;
}

bool run_sandbox_join(Process *process, const Session *session, const Message_launch *request,
                      Error *error) {
    RunSandbox *run = run_sandbox_find(session->workspace, session->scope, session->caller.user);
    if (run && request->agent) /* what was left under this name is not the new run's */
        run_sandbox_end(steal(&run), "`postern run` has begun a new run with its id");
    if (!run && session->hosted && !request->agent)
        return error_set(error, "its run has ended");
    if (!run && !(run = run_sandbox_new(session, error)))
        return false;
    process->slot = request->agent ? NULL : slot_get(run, process->launch, request, process);
    run->linger_ms = linger_after(session);
    process->launch_id = process->slot ? ++run->workspace->supervisor->serial : 0;
    git_remotes_follow(run->git, process->launch_id, session, request->agent_rules);
    process->run = run;
    process->launcher = run->launcher;
    run_sandbox_changed(run, process->slot);
    return true;
}

static void stop_for(Process *process, const char *reason) {
    if (!process->stopping)
        process->stopped_for = reason;
    process_signal(process);
}

/* A command that a call waits for runs to its end, as it was allowed to. */
static void stop_jobs(RunSandbox *run, const SandboxSlot *slot) {
    Process *process;
    TAILQ_FOREACH (process, &run->workspace->processes, entry)
        if (process->slot == slot && process->is_job)
            stop_for(process, TOO_WIDE);
}

/* A connection that does not use the proxy is charged to a command only while that is alone there.
 * When the last has gone, the connector is let go, so that it sends what it had only counted. */
static void charge_connections(const RunSandbox *run, SandboxSlot *slot) {
    const Process *last = NULL;
    const size_t count = count_processes(run, slot, &last);
    if (count == 0) {
        egress_renew(&slot->egress, true);
        return;
    }
    egress_charge(slot->egress, last->run_id, count == 1 ? last->call_id : NULL);
    const Process *process;
    TAILQ_FOREACH (process, &run->workspace->processes, entry)
        if (process->slot == slot)
            egress_add_owner(slot->egress, process->launch_id, process->run_id, process->call_id);
}

void run_sandbox_changed(RunSandbox *run, SandboxSlot *slot) {
    run->used_ms = clock_ms();
    supervisor_changed(run->workspace->supervisor);
    if (slot)
        charge_connections(run, slot);
    if (slot && slot->too_wide)
        stop_jobs(run, slot);
    if (slot && (slot->too_wide || slot->for_script))
        slot_close_if_vacant(run, slot);
    if (run->ending && !count_processes(run, NULL, NULL))
        run_sandbox_free(run);
}

void run_sandbox_end(RunSandbox *run, const char *reason) {
    Process *process;
    run->ending = run->ending ?: reason;
    TAILQ_FOREACH (process, &run->workspace->processes, entry)
        if (process->run == run)
            stop_for(process, run->ending);
    run_sandbox_changed(run, NULL);
}

void run_sandbox_end_of(const Session *session, const char *reason) {
    RunSandbox *run = run_sandbox_find(session->workspace, session->scope, session->caller.user);
    if (run)
        run_sandbox_end(run, reason);
}

static bool is_attended(const RunSandbox *run) {
    const Session *session;
    const Process *process;
    TAILQ_FOREACH (process, &run->workspace->processes, entry)
        if (process->run == run && !process->is_job)
            return true;
    TAILQ_FOREACH (session, &run->workspace->sessions, entry)
        if (!session->is_hook && is_for(run, session->scope, session->caller.user))
            return true;
    return false;
}

void run_sandboxes_expire(Workspace *workspace) {
    const uint64_t now = clock_ms(), limit = workspace->config->timeouts.sandbox;
    TAILQ_EACH_SAFE (run, &workspace->run_sandboxes, entry) {
        const bool connected = is_attended(run), holds = holds_something(run);
        if (connected && holds)
            run->used_ms = now;
        const uint64_t kept = holds       ? limit
                              : connected ? EMPTY_CONNECTED_MS
                                          : MIN(limit, run->linger_ms);
        if (!run->ending && !(connected && holds) && now - run->used_ms >= kept)
            run_sandbox_end(run, "its run's sandbox went unused for timeouts.sandbox");
    }
}

bool run_sandboxes_hold_something(const Workspace *workspace) {
    const RunSandbox *run;
    TAILQ_FOREACH (run, &workspace->run_sandboxes, entry)
        if (holds_something(run))
            return true;
    return false;
}

void run_sandboxes_reload(Workspace *workspace, const Config *next) {
    if (!config_narrows_commands(workspace->config, next))
        return;
    RunSandbox *run;
    TAILQ_FOREACH (run, &workspace->run_sandboxes, entry) {
        TAILQ_EACH_SAFE (slot, &run->slots, entry) {
            slot->too_wide = true;
            stop_jobs(run, slot);
            slot_close_if_vacant(run, slot);
        }
    }
}

void run_sandboxes_revoke(Supervisor *supervisor, const char *user, const char *grant_id) {
    const Workspace *workspace;
    Process *process;
    TAILQ_FOREACH (workspace, &supervisor->workspaces, entry)
        TAILQ_FOREACH (process, &workspace->processes, entry)
            if (streq(workspace->ctx.user, user) &&
                list_has(strings_list(&process->launch->folder_grants), grant_id))
                stop_for(process, "a person revoked the grant of a folder that it had");
}

void run_sandboxes_end(Workspace *workspace) {
    TAILQ_EACH_SAFE (run, &workspace->run_sandboxes, entry)
        run_sandbox_end(run, "its workspace has ended");
}

/* The newest in which something runs. */
static const SandboxSlot *busy_slot(const RunSandbox *run) {
    const SandboxSlot *slot;
    TAILQ_FOREACH (slot, &run->slots, entry)
        if (!slot->read_only && !slot->for_script && count_processes(run, slot, NULL))
            break;
    return slot;
}

static RunSandbox *find_for_client(const Client *client, const Message_port_connect *request) {
    const Workspace *workspace;
    RunSandbox *run;
    TAILQ_FOREACH (workspace, &client->supervisor->workspaces, entry) {
        if (workspace->identity.uid != client->identity.uid ||
            !streq(workspace->ctx.workspace, request->workspace))
            continue;
        TAILQ_FOREACH (run, &workspace->run_sandboxes, entry)
            if (is_for(run, request->run[0] ? request->run : SCOPE_COMMAND_LINE, run->caller))
                return run;
    }
    return NULL;
}

void run_sandbox_connect(Client *client, const Message_port_connect *request) {
    RunSandbox *run = find_for_client(client, request);
    const SandboxSlot *slot = run ? busy_slot(run) : NULL;
    if (!slot || !request->port || request->port > UINT16_MAX) {
        client_done(client, false,
                    slot ? "a port is a number from 1 to 65535"
                         : "nothing runs in the sandbox of that run, in this workspace");
        return;
    }
    run->used_ms = clock_ms();
    client->port_request = *vec_push(&run->connecting, ++client->supervisor->serial);
    link_send(run->launcher->link, sandbox_connect, .sandbox_id = slot->id, .port = request->port);
}
