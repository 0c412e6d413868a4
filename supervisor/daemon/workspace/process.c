#include "supervisor/daemon/workspace/process.h"
#include "supervisor/journal/journal.h"

#include "protocol/base/file.h"
#include "supervisor/daemon/connectors/remote.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/held_request.h"
#include "supervisor/daemon/control/multiuser.h"
#include "supervisor/daemon/core/gather.h"
#include "supervisor/daemon/workspace/agent.h"
#include "supervisor/daemon/workspace/boundary.h"
#include "supervisor/daemon/workspace/effects.h"
#include "supervisor/daemon/workspace/pool.h"
#include "supervisor/daemon/workspace/session.h"
#include "supervisor/daemon/workspace/widening.h"
#include "supervisor/daemon/workspace/workspace.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MAX_PROCESSES 1024
#define RUN_ENDED "its run has ended"
#define TURN_POLL_MS 20
/* Its launcher needs less, even for a tree that it must end with its whole sandbox. */
#define STOP_WAIT_MS 9000

static void streams_close(Streams *streams) {
    close_fd(&streams->in);
    close_fd(&streams->out);
    close_fd(&streams->err);
}
DEFINE_SCOPED(Streams, streams_close)

Process *process_find(const Workspace *workspace, uint64_t id) {
    Process *process;
    TAILQ_FOREACH (process, &workspace->processes, entry)
        if (process->id == id && !process->launch->agent)
            break;
    return process;
}

static Egress *egress_of(const Process *process) {
    return process->slot ? process->slot->egress : process->egress;
}

/* Any other process of its run, or NULL. */
static Process *next_in_run(const Workspace *workspace, const RunSandbox *run, const Process *but) {
    Process *other;
    TAILQ_FOREACH (other, &workspace->processes, entry)
        if (run && other->run == run && other != but)
            break;
    return other;
}

static void process_free(Process *process) {
    boundary_free(process->boundary);
    TAILQ_REMOVE(&process->workspace->processes, process, entry);
    workspace_note_process_ended(process->workspace);
    timer_free(process->turn);
    timer_free(process->stop_deadline);
    streams_close(&process->waiting);
    if (process->run && process->launch->agent)
        run_sandbox_end(process->run, RUN_ENDED);
    else if (process->run)
        run_sandbox_changed(process->run, process->slot);
    else
        child_dismiss(&process->launcher);
    session_close(process->shared_proxy);
    remote_release(process->remote);
    egress_release(process->egress);
    launch_record_free(process->record);
    launch_drop(process->launch);
    held_request_free(process->held_end);
    streams_close(&(Streams){process->in, process->out, process->err});
    close_fd(&process->terminal);
    free(process->run_id);
    free(process->call_id);
    free(process);
}

static void tell_broker(const Process *process, const Message *message) {
    if (!process->abandoned)
        link_send_message(workspace_link(process->workspace), message);
}

static void process_end(Process *process, Message_process_ended ended) {
    SCOPED(Strings) refusals = {0};
    if (!ended.left_running)
        boundary_free(steal(&process->boundary));
    strings_add_all(&refusals, ended.refusals);
    strings_add_all(&refusals, egress_refusals(egress_of(process)));
    ended.id = process->id;
    ended.refusals = strings_list(&refusals);
    if (process->is_job && process->stopped_for && !ended.by_itself && !process->abandoned)
        ended.problem = process->stopped_for;
    if (process->left_running) {
        const Message *last = MESSAGE_OF(leftovers_ended, ended.id, str(ended.problem).data,
                                         ended.set_aside, ended.refusals);
        launch_record_leftovers(process->record, &last->leftovers_ended);
        tell_broker(process, last);
        process_free(process);
        return;
    }
    if (process->record)
        launch_record_exit(process->record, &ended, process->agent && process->agent->late);
    if (process->agent)
        agent_take_end(process->agent, &ended);
    else
        tell_broker(process, &(Message){.type = MESSAGE_process_ended, .process_ended = ended});
    process->left_running = process->is_job = ended.left_running;
    if (ended.left_running)
        run_sandbox_changed(process->run, process->slot);
    else
        process_free(process);
}

static void process_fail(Process *process, const char *problem) {
    process_end(process,
                (Message_process_ended){.ran = process->started, .problem = problem, .status = 1});
}

void process_refuse(Workspace *workspace, uint64_t id, const char *problem) {
    link_send(workspace_link(workspace), process_ended, .id = id, .refused = true,
              .problem = problem);
}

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

static void process_announce(Process *process) {
    process->started = true;
    link_send(workspace_link(process->workspace), process_started, .id = process->id,
              .in = steal_fd(&process->in), .out = steal_fd(&process->out),
              .err = steal_fd(&process->err));
}

static void add_sandbox(Buf *fields, const Launch *launch, bool read_only) {
    json_add_bool(fields, "sandbox", launch->sandbox);
    json_add_bool(fields, "network", launch->network && !read_only);
    if (launch->hosts.count && !read_only)
        json_add_list(fields, "hosts", strings_list(&launch->hosts));
}

/* A command's launch is on record already, but for the protections that it turned out to lack. */
static void record_start(const Process *process, List losses) {
    const Launch *launch = process->launch;
    const bool is_command = !launch->server[0] && !launch->agent;
    if (is_command && list_count(losses) == 0)
        return;
    LIST_EACH (loss, losses)
        if (launch->sandbox)
            supervisor_note_loss(process->workspace->supervisor, loss);
    SCOPED(Buf) fields = launch_record_fields(process->record, is_command ? "losses" : "launch");
    json_add_number(&fields, "pid", (uint64_t)process->launcher->pid);
    if (!is_command)
        add_sandbox(&fields, launch, false);
    json_add_list(&fields, "losses", losses);
    launch_record_write(process->record, &fields);
}

static void take_start(Process *process, List losses) {
    process->started = true;
    if (process->agent) {
        agent_take_start(process->agent, losses);
        return;
    }
    record_start(process, losses);
    if (process->abandoned)
        return;
    process_announce(process);
    pool_trim(process->workspace->supervisor, process->workspace->identity.uid);
}

static bool take_terminal(Process *process, int *master) {
    if (process->started || process->terminal >= 0)
        return false;
    close_fd(&process->in);
    close_fd(&process->out);
    process->terminal = steal_fd(master);
    process->in = fcntl(process->terminal, F_DUPFD_CLOEXEC, 0);
    process->out = fcntl(process->terminal, F_DUPFD_CLOEXEC, 0);
    return process->in >= 0 && process->out >= 0;
}

/* `postern run` returns only when nothing of its run is left, so an agent's end comes last. */
static bool take_end(Process *process, Message *message) {
    Workspace *workspace = process->workspace;
    RunSandbox *run = process->run;
    Process *other = next_in_run(workspace, run, process);
    if (process->left_running != (message->type == MESSAGE_leftovers_ended) || process->held_end)
        return false;
    if (process->launch->agent && other) {
        process->held_end = held_request_new(message, IGNORE_ERROR);
        run_sandbox_end(run, RUN_ENDED);
        return process->held_end;
    }
    const Message_leftovers_ended *last = &message->leftovers_ended;
    if (process->left_running)
        process_end(process, (Message_process_ended){.problem = last->problem,
                                                     .set_aside = last->set_aside,
                                                     .refusals = last->refusals});
    else if (message->process_ended.left_running && !process->slot)
        return false;
    else
        process_end(process, message->process_ended);
    if (other && other->held_end && !next_in_run(workspace, run, other))
        process_end(other, other->held_end->message.process_ended);
    return true;
}

static uint64_t launch_id_of(const Message *message) {
    switch (message->type) {
    case MESSAGE_launched:
        return message->launched.id;
    case MESSAGE_launch_terminal:
        return message->launch_terminal.id;
    case MESSAGE_egress_listener:
        return message->egress_listener.id;
    case MESSAGE_agent_socket:
        return message->agent_socket.id;
    case MESSAGE_process_ended:
        return message->process_ended.id;
    case MESSAGE_leftovers_ended:
        return message->leftovers_ended.id;
    case MESSAGE_files_changed:
        return message->files_changed.id;
    case MESSAGE_program_started:
        return message->program_started.id;
    case MESSAGE_process_changed:
        return message->process_changed.id;
    case MESSAGE_change_refused:
        return message->change_refused.launch;
    case MESSAGE_rule_observed:
        return message->rule_observed.launch;
    case MESSAGE_boundary_ask:
        return message->boundary_ask.launch;
    default:
        return UINT64_MAX;
    }
}

bool processes_take(Workspace *workspace, const Child *launcher, Message *message) {
    if (message->type == MESSAGE_flushed)
        return gather_take(workspace, launcher, message);
    const uint64_t id = launch_id_of(message);
    Process *process;
    TAILQ_FOREACH (process, &workspace->processes, entry)
        if (process->launcher == launcher && process->launch_id == id)
            break;
    if (message->type == MESSAGE_boundary_ask)
        return boundary_take(process, launcher, &message->boundary_ask);
    if (message->type == MESSAGE_rule_observed) {
        launch_record_observed(process ? process->record : NULL, &message->rule_observed);
        return true;
    }
    if (message->type == MESSAGE_change_refused) {
        launch_record_refusal(process ? process->record : NULL, &message->change_refused);
        return true;
    }
    if (!process)
        return false;
    switch (message->type) {
    case MESSAGE_launched:
        if (process->started)
            return false;
        take_start(process, message->launched.losses);
        return true;
    case MESSAGE_launch_terminal:
        return take_terminal(process, &message->launch_terminal.master);
    case MESSAGE_egress_listener:
        return !process->started &&
               egress_take_listener(egress_of(process), &message->egress_listener);
    case MESSAGE_agent_socket:
        if (process->slot && process->slot->for_script && !process->started) {
            if (!process->abandoned)
                link_send(workspace_link(workspace), script_socket, process->id,
                          steal_fd(&message->agent_socket.listener));
            return true;
        }
        if (!process->agent || process->agent->listener)
            return process->abandoned;
        agent_listen(process->agent, steal_fd(&message->agent_socket.listener));
        return true;
    case MESSAGE_files_changed:
    case MESSAGE_program_started:
        return effects_record(process, message);
    case MESSAGE_process_changed:
        message->process_changed.id = process->id;
        if (process->slot)
            tell_broker(process, message);
        return true;
    default:
        return take_end(process, message);
    }
}

void process_leave_sandbox(Process *process) {
    process->run = NULL;
    process->slot = NULL;
}

void processes_lose(Workspace *workspace, const Child *launcher) {
    AUTO_FREE char *fate = child_fate(launcher);
    for (Process *process = TAILQ_FIRST(&workspace->processes); process;) {
        if (process->launcher != launcher) {
            process = TAILQ_NEXT(process, entry);
            continue;
        }
        process->launcher = NULL;
        process_fail(process, fate);
        process = TAILQ_FIRST(&workspace->processes); /* one's end can free others */
    }
}

static bool on_launcher_message(void *context, Message *message) {
    Process *process = context;
    return processes_take(process->workspace, process->launcher, message);
}

static void on_launcher_ended(void *context, Child *child) {
    processes_lose(((Process *)context)->workspace, child);
}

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
    egress_forget_refusals(egress_of(process));
    egress_describe(egress_of(process), &request);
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
    add_sandbox(&fields, launch, ticket->read_only);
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

/* Only the broker knows a job by its id. Two with one text, in one sandbox, are not told apart. */
void process_note_approved_input(const Ticket *ticket) {
    const Session *session = ticket->session;
    const Digest command = digest_of(str(ticket->command));
    const Process *process;
    TAILQ_FOREACH (process, &session->workspace->processes, entry)
        if (process->slot && streq(process->run->scope, session->scope) &&
            streq(process->command.hex, command.hex))
            link_send(child_link(process->launcher), launch_approved, process->launch_id,
                      buf_text(&ticket->input));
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

static void on_stop_deadline(void *context) {
    child_kill(((Process *)context)->launcher, "it did not end a program in time");
}

void process_signal(Process *process) {
    if (process->stopping || !process->launcher)
        return;
    process->stopping = true;
    link_send(process->launcher->link, launch_stop, .id = process->launch_id);
    process->stop_deadline = timer_new(on_stop_deadline, process);
    timer_start(process->stop_deadline, STOP_WAIT_MS);
}

void process_stop(Workspace *workspace, uint64_t id) {
    Process *process = process_find(workspace, id);
    if (process && !process->launcher)
        process_end(process, (Message_process_ended){.ran = process->started});
    else if (process)
        process_signal(process);
}

void process_resize(Workspace *workspace, const Message_process_resize *resize) {
    const Process *process = process_find(workspace, resize->id);
    if (process && process->terminal >= 0)
        ioctl(process->terminal, TIOCSWINSZ,
              &(struct winsize){(uint16_t)resize->rows, (uint16_t)resize->columns});
}

void process_abandon(Process *process) {
    if (!process)
        return;
    if (!process->launcher) {
        process_free(process);
        return;
    }
    process->agent = NULL;
    process->abandoned = true;
    close_fd(&process->in);
    process_signal(process);
}

void processes_abandon(Workspace *workspace) {
    TAILQ_EACH_SAFE (process, &workspace->processes, entry)
        process_abandon(process);
}
