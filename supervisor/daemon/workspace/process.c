/* A process from its launch to its end: what its launcher reports, and stopping it. */
#include "supervisor/daemon/workspace/process.h"

#include "protocol/base/file.h"
#include "supervisor/daemon/connectors/remote.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/held_request.h"
#include "supervisor/daemon/core/gather.h"
#include "supervisor/daemon/workspace/agent.h"
#include "supervisor/daemon/workspace/boundary.h"
#include "supervisor/daemon/workspace/effects.h"
#include "supervisor/daemon/workspace/pool.h"
#include "supervisor/daemon/workspace/session.h"
#include "supervisor/daemon/workspace/ticket.h"
#include "supervisor/daemon/workspace/workspace.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define RUN_ENDED "its run has ended"
/* Its launcher needs less, even for a tree that it must end with its whole sandbox. */
#define STOP_WAIT_MS 9000

void streams_close(Streams *streams) {
    close_fd(&streams->in);
    close_fd(&streams->out);
    close_fd(&streams->err);
}

Process *process_find(const Workspace *workspace, uint64_t id) {
    Process *process;
    TAILQ_FOREACH (process, &workspace->processes, entry)
        if (process->id == id && !process->launch->agent)
            break;
    return process;
}

Egress *process_egress(const Process *process) {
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

void process_end(Process *process, Message_process_ended ended) {
    SCOPED(Strings) refusals = {0};
    if (!ended.left_running)
        boundary_free(steal(&process->boundary));
    strings_add_all(&refusals, ended.refusals);
    strings_add_all(&refusals, egress_refusals(process_egress(process)));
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

void process_fail(Process *process, const char *problem) {
    process_end(process,
                (Message_process_ended){.ran = process->started, .problem = problem, .status = 1});
}

void process_refuse(Workspace *workspace, uint64_t id, const char *problem) {
    link_send(workspace_link(workspace), process_ended, .id = id, .refused = true,
              .problem = problem);
}

void process_announce(Process *process) {
    process->started = true;
    link_send(workspace_link(process->workspace), process_started, .id = process->id,
              .in = steal_fd(&process->in), .out = steal_fd(&process->out),
              .err = steal_fd(&process->err));
}

void launch_add_sandbox_fields(Buf *fields, const Launch *launch, bool read_only) {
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
        launch_add_sandbox_fields(&fields, launch, false);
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
               egress_take_listener(process_egress(process), &message->egress_listener);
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
