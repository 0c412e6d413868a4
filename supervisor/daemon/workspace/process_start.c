/* Starting a server, a command or an agent: what its launcher is told. */
#include "supervisor/daemon/workspace/process.h"

#include "protocol/base/file.h"
#include "supervisor/daemon/connectors/remote.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/workspace/agent.h"
#include "supervisor/daemon/workspace/boundary.h"
#include "supervisor/daemon/workspace/pool.h"
#include "supervisor/daemon/workspace/session.h"
#include "supervisor/daemon/workspace/widening.h"
#include "supervisor/daemon/workspace/workspace.h"
#include "supervisor/journal/journal.h"

#include <fcntl.h>
#include <unistd.h>

#define MAX_PROCESSES 1024
#define TURN_POLL_MS 20

DEFINE_SCOPED(Streams, streams_close)

static bool make_pipe(int *reading, int *writing, Error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe");
    *reading = ends[0];
    *writing = ends[1];
    return true;
}

/* NULL once the broker, or the agent, was told why not. An agent has its `streams` already. Takes
 * `record`, which may be NULL. */
static Process *process_new(Workspace *workspace, uint64_t id, Agent *agent, Launch *launch,
                            LaunchRecord *record, Streams *streams) {
    size_t count = 0;
    Error error;
    Process *process;
    TAILQ_FOREACH (process, &workspace->processes, entry)
        count++;
    process = NEW(Process);
    *process = (Process){.workspace = workspace,
                         .id = id,
                         .agent = agent,
                         .launch = launch_keep(launch),
                         .record = record,
                         .waiting = {-1, -1, -1},
                         .in = -1,
                         .out = -1,
                         .err = -1,
                         .terminal = -1,
                         .used_ms = clock_ms()};
    TAILQ_INSERT_TAIL(&workspace->processes, process, entry);
    if (launch->problem || workspace->ending)
        error_set(&error, "%s", launch->problem ? launch->problem : workspace->ending);
    else if (store_full(workspace->supervisor->store))
        error_set(&error, AUDIT_BACKLOG);
    else if (count >= MAX_PROCESSES)
        error_set(&error, "%d servers and commands already run in this workspace", MAX_PROCESSES);
    else if (may_add_process(workspace, &error) &&
             (agent || (make_pipe(&streams->in, &process->in, &error) &&
                        make_pipe(&process->out, &streams->out, &error) &&
                        make_pipe(&process->err, &streams->err, &error))))
        return process;
    process_fail(process, error.text);
    return NULL;
}

static bool on_launcher_message(void *context, Message *message) {
    Process *process = context;
    return processes_take(process->workspace, process->launcher, message);
}

static void on_launcher_ended(void *context, Child *child) {
    processes_lose(((Process *)context)->workspace, child);
}

static void describe_launch(const Workspace *workspace, const Launch *launch,
                            Message_launch *request) {
    request->uid = workspace->account.uid;
    request->gid = workspace->account.gid;
    request->for_root = workspace->identity.uid == 0;
    request->has_groups = workspace->service_user != NULL;
    request->workspace = workspace->ctx.workspace;
    request->user_home = workspace->ctx.home;
    request->own = strings_list(&workspace->ctx.own);
    request->programs = strings_list(&workspace->ctx.programs);
    request->moved = strings_list(&workspace->ctx.moved);
    request->protect = strings_list(&workspace->config->protect);
    request->guardrails = strings_list(&workspace->config->guardrail_files);
    request->undo_bytes = workspace->config->undo.bytes;
    request->undo_keep_ms = workspace->config->undo.keep_ms;
    request->allow_env_files = workspace->config->allow_env_files;
    request->env = strings_list(&launch->env);
    request->sandbox = launch->sandbox;
    request->network = launch->network && !request->read_only;
    request->read = strings_list(&launch->read);
    request->write = strings_list(&launch->write);
    request->memory = launch->sizes.memory;
    request->tmp_bytes = launch->sizes.tmp;
    request->home_bytes = launch->sizes.home;
}

static bool share_serving_page(Process *process, Error *error) {
    AUTO_CLOSE int page = serving_page_make(error);
    if (page < 0)
        return false;
    const int copy = fcntl(page, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return error_errno(error, "cannot share a page");
    egress_follow(process->egress, page);
    link_send(process->launcher->link, serving_page, .page = copy);
    link_send(workspace_link(process->workspace), serving_page, process->id, steal_fd(&page));
    return true;
}

/* Completes `request`, which has what differs between a server, a command and an agent. A server
 * has no `session`. */
static void process_launch(Process *process, Message_launch request, const Session *session,
                           Streams *streams) {
    Workspace *workspace = process->workspace;
    const WorkspaceContext *ctx = &workspace->ctx;
    const Launch *launch = process->launch;
    const ChildHandler own = {on_launcher_message, on_launcher_ended, process};
    Error error;
    if (!request.agent)
        request.outer_sandbox = agents_accept_outer_sandbox(workspace);
    process->run_id = session ? xstrdup(session->run) : NULL;
    const char *state_dir = workspace->supervisor->state_dir;
    AUTO_FREE char *journal = journal_folder(state_dir, workspace->account.uid);
    request.journal = journal;
    if (!journal_folder_make(state_dir, workspace->account.uid, workspace->account.gid, &error)) {
        process_fail(process, error.text);
        return;
    }
    if (session ? !run_sandbox_join(process, session, &request, &error)
                : !(process->launcher = launcher_start(workspace, &own, false, &error))) {
        process_fail(process, error.text);
        return;
    }
    process->boundary = boundary_new(process, session, request.argv, request.cwd);
    AUTO_FREE char *proxy_address = egress_proxy_address(process->launch_id);
    request.id = process->launch_id;
    request.proxy_address = proxy_address;
    request.call_id = process->call_id;
    request.run = process->run_id;
    request.sandbox_id = process->slot ? process->slot->id : 0;
    AUTO_FREE char *homes = xprintf("%s/" STATE_HOMES, workspace->supervisor->state_dir);
    AUTO_FREE char *owner = xprintf("%u:%u", workspace->identity.uid, workspace->account.uid);
    AUTO_FREE char *home = xprintf(
        "%s/%s%.24s", homes, launch->agent ? "agent-" : "",
        DIGEST_OF(str(owner), str(ctx->workspace), str(launch->agent ?: launch->server)).hex);
    process->launcher->reaches_control |= request.agent && request.outer_sandbox;
    if (!process->slot)
        process->egress = egress_new(workspace, process->launch, process->run_id, NULL);
    if (!session && !share_serving_page(process, &error)) {
        process_fail(process, error.text);
        return;
    }
    egress_forget_refusals(process_egress(process));
    egress_describe(process_egress(process), &request);
    describe_launch(workspace, launch, &request);
    request.home = home;
    request.in = steal_fd(&streams->in);
    request.out = steal_fd(&streams->out);
    request.err = steal_fd(&streams->err);
    if (!link_send_message(process->launcher->link,
                           &(Message){.type = MESSAGE_launch, .launch = request}))
        child_kill(process->launcher, "it could not be told what to start");
}

static void on_stand_in_ended(void *context, const char *problem) {
    Process *process = context;
    process->shared_proxy = NULL;
    process->remote = NULL;
    process_end(process,
                (Message_process_ended){.ran = true, .problem = problem, .status = !!problem[0]});
}

/* To the asking broker, a session on the global broker looks like the server itself. */
static void process_share(Process *process, Streams *streams) {
    Error error;
    Workspace *global = workspace_get_global(process->workspace, &error);
    if (!global) {
        process_fail(process, error.text);
        return;
    }
    process->shared_proxy = session_open(global, &(SessionSpec){.verb = SESSION_VERB_SHARED_PROXY,
                                                                .run = "",
                                                                .proxied = process->launch,
                                                                .in = steal_fd(&streams->in),
                                                                .out = steal_fd(&streams->out),
                                                                .ended = on_stand_in_ended,
                                                                .context = process});
    process_announce(process);
}

static void process_connect(Process *process, Streams *streams) {
    Workspace *workspace = process->workspace;
    Error error;
    process->remote = remote_start(workspace, process->launch, steal_fd(&streams->in),
                                   steal_fd(&streams->out), on_stand_in_ended, process, &error);
    if (!process->remote) {
        process_fail(process, error.text);
        return;
    }
    process_announce(process);
    pool_trim(workspace->supervisor, workspace->identity.uid);
}

/* Whether an earlier process of the same server may still be saving what this one would load. */
static bool has_predecessor(const Process *process) {
    const Workspace *own = process->workspace, *workspace;
    const Process *other;
    TAILQ_FOREACH (workspace, &own->supervisor->workspaces, entry) {
        if (workspace->identity.uid != own->identity.uid ||
            !streq(workspace->ctx.workspace, own->ctx.workspace))
            continue;
        TAILQ_FOREACH (other, &workspace->processes, entry)
            if (other->stopping && streq(other->launch->server, process->launch->server))
                return true;
    }
    return false;
}

static void launch_server_in_turn(void *context) {
    Process *process = context;
    const Launch *launch = process->launch;
    if (has_predecessor(process)) {
        timer_start(process->turn, TURN_POLL_MS);
        return;
    }
    SCOPED(Streams) streams = process->waiting;
    process->waiting = (Streams){-1, -1, -1};
    List argv = strings_list(&launch->argv);
    process->record = launch_record_new(process->workspace, launch, NULL, NULL, argv, launch->cwd);
    process_launch(process,
                   (Message_launch){.argv = argv, .cwd = launch->cwd, .umask = launch->umask}, NULL,
                   &streams);
}

static void process_serve(Process *process, Streams *streams) {
    process->waiting = *streams;
    *streams = (Streams){-1, -1, -1};
    process->turn = timer_new(launch_server_in_turn, process);
    launch_server_in_turn(process);
}

/* A server that has outlived its sessions may be started again, while the config still has it. */
static Launch *find_launch(const Workspace *workspace, const char *key) {
    const Process *process;
    TAILQ_FOREACH (process, &workspace->processes, entry)
        if (process->launch->server[0] && !process->stale && streq(process->launch->key.hex, key))
            return process->launch;
    return sessions_find_launch(workspace, key);
}

bool process_start_server(Workspace *workspace, const Message_server_start *start) {
    if (process_find(workspace, start->id) || ticket_find(workspace, start->id))
        return false;
    Launch *launch = find_launch(workspace, start->key);
    if (!launch) { /* no fault: a reload or a session's end may have crossed the request */
        process_refuse(workspace, start->id, "no session uses this server any more");
        return true;
    }
    SCOPED(Streams) streams = {-1, -1, -1};
    Process *process = process_new(workspace, start->id, NULL, launch, NULL, &streams);
    if (process && launch->global && !workspace_is_global(workspace))
        process_share(process, &streams);
    else if (process && launch->remote.count)
        process_connect(process, &streams);
    else if (process)
        process_serve(process, &streams);
    return true;
}

/* With "--", a command that starts with a dash is not the shell's option. */
#define COMMAND_ARGV(ticket)                                                                       \
    LIST((ticket)->session->commands->argv.data[0], "-c", "--", (ticket)->command)

LaunchRecord *process_record_command(const Ticket *ticket) {
    const Session *session = ticket->session;
    LaunchRecord *record = launch_record_new(session->workspace, session->commands, session,
                                             ticket->call_id, COMMAND_ARGV(ticket), ticket->cwd);
    SCOPED(Buf) fields = launch_record_fields(record, "launch");
    Launch *launch = widening_launch(ticket);
    launch_add_sandbox_fields(&fields, launch, ticket->read_only);
    launch_drop(launch);
    if (ticket->outside)
        json_add_bool(&fields, "outside", true);
    if (ticket->given_read.count)
        json_add_list(&fields, "read", strings_list(&ticket->given_read));
    if (ticket->given_write.count)
        json_add_list(&fields, "write", strings_list(&ticket->given_write));
    launch_record_write(record, &fields);
    return record;
}

void process_start_command(Ticket *ticket) {
    const Session *session = ticket->session;
    SCOPED(Streams) streams = {-1, -1, -1};
    Launch *launch = widening_launch(ticket);
    Process *process =
        process_new(session->workspace, ticket->id, NULL, launch, steal(&ticket->record), &streams);
    launch_drop(launch);
    if (!process)
        return;
    process->call_id = xstrdup(ticket->call_id);
    process->command = digest_of(str(ticket->command));
    process->is_job = ticket->start.background;
    process_launch(process,
                   (Message_launch){
                       .argv = COMMAND_ARGV(ticket),
                       .cwd = ticket->cwd,
                       .command = true,
                       .evidence = strings_list(&ticket->evidence),
                       .agent_rules = strings_list(&ticket->agent_rules),
                       .approved = ticket->asked ? LIST(ticket->command, ticket->input.data) : NULL,
                       .read_only = ticket->read_only,
                       .needs_masks = session->commands->sandbox && !ticket->outside &&
                                      !str(session->workspace->supervisor->missing_protection).len,
                       .allowed = strings_list(&ticket->allowed),
                       .umask = ticket->umask,
                       .background = ticket->start.background,
                       .tools = ticket->start.tools && !ticket->read_only,
                       .terminal = ticket->start.terminal,
                       .rows = ticket->start.rows,
                       .columns = ticket->start.columns},
                   session, &streams);
}

void process_start_agent(Agent *agent, Workspace *workspace, Launch *launch,
                         Message_agent_start *start) {
    SCOPED(Streams) streams = {steal_fd(&start->in), steal_fd(&start->out), steal_fd(&start->err)};
    LaunchRecord *record = launch_record_new(workspace, launch, agent->owner->session, NULL,
                                             start->argv, workspace->ctx.workspace);
    Process *process = process_new(workspace, 0, agent, launch, record, &streams);
    if (!process)
        return;
    agent->process = process;
    process_launch(process,
                   (Message_launch){.argv = start->argv,
                                    .cwd = workspace->ctx.workspace,
                                    .command = true,
                                    .agent = true,
                                    .outer_sandbox = start->outer_sandbox,
                                    .settings = start->settings,
                                    .umask = start->umask},
                   agent->owner->session, &streams);
}
