#include "supervisor/daemon/workspace/agent.h"

#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/workspace/binder.h"
#include "supervisor/daemon/workspace/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

/* Past the limit its calls fail, and it has this long to say so. */
#define LAST_WORDS_MS 5000
#define CI_LIMIT_MS 600000
#define MAX_CONNECTIONS 256

static const char approvals_off[] = "--outer-sandbox: approvals are off";

void agent_take_start(Agent *agent, List losses) {
    SCOPED(Strings) all = {0};
    strings_add_all(&all, losses);
    if (agent->outer_sandbox)
        strings_add(&all, approvals_off);
    LIST_EACH (loss, strings_list(&all)) {
        supervisor_note_loss(agent->supervisor, loss);
        link_send(agent->owner->link, notice, .text = loss);
    }
    SCOPED(Buf) fields = launch_record_fields(agent->process->record, "launch");
    json_add_number(&fields, "pid", (uint64_t)agent->process->launcher->pid);
    json_add_bool(&fields, "ci", agent->hosting.ci);
    json_add_bool(&fields, "outer_sandbox", agent->outer_sandbox);
    json_add_number(&fields, "limit_ms", agent->hosting.limit_ms);
    json_add_list(&fields, "losses", strings_list(&all));
    launch_record_write(agent->process->record, &fields);
    if (agent->hosting.limit_ms)
        timer_start(agent->limit, agent->hosting.limit_ms + LAST_WORDS_MS);
}

void agent_take_end(Agent *agent, const Message_process_ended *ended) {
    Client *owner = agent->owner;
    link_send(owner->link, agent_ended, .problem = ended->problem, .status = ended->status,
              .late = agent->late, .set_aside = ended->set_aside, .refusals = ended->refusals);
    agent->process = NULL;
    agent_free(agent); /* the broker then ends the owner's session, which gives its `done` */
}

static void on_limit(void *context) {
    Agent *agent = context;
    agent->late = true;
    process_signal(agent->process);
}

bool agent_signal(Agent *agent, const Message_agent_signal *signal) {
    if (!signal->stop && signal->number != SIGINT && signal->number != SIGQUIT)
        return false;
    if (agent && agent->start)
        session_end(agent->owner->session, "the run was interrupted before its agent started");
    else if (agent && signal->stop)
        process_signal(agent->process);
    else if (agent)
        link_send(agent->process->launcher->link, launch_signal, .id = agent->process->launch_id,
                  .number = signal->number);
    return true;
}

static void on_connection(evutil_socket_t listener, short what UNUSED, void *context) {
    Agent *agent = context;
    size_t count = 0;
    const Client *client;
    TAILQ_FOREACH (client, &agent->supervisor->clients, entry)
        count += client->within == agent;
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0 && count < MAX_CONNECTIONS) {
        client_adopt(agent, steal_fd(&fd));
    } else if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        event_del(agent->listener); /* it stays readable, and the launcher may be slow to die */
        child_kill(agent->process->launcher, "its run's socket failed");
    }
}

void agent_listen(Agent *agent, int listener) {
    agent->listener = must(event_new(loop(), listener, EV_READ | EV_PERSIST, on_connection, agent));
    event_add(agent->listener, NULL);
}

static bool admit_within(const Agent *agent, Message *request, Error *error) {
    const Session *held = agent->owner->session;
    if (request->type != MESSAGE_attach || !session_verb_works_in_run(request->attach.verb))
        return error_set(error, RUN_REFUSAL);
    request->attach.workspace = held->workspace->ctx.workspace;
    request->attach.run = held->run;
    request->attach.env = strings_list(&held->environment);
    return true;
}

bool agents_admit(const Client *client, Message *request, Error *error) {
    if (client->within)
        return admit_within(client->within, request, error);
    return !client->doubted || request->type == MESSAGE_flush_all ||
           request->type == MESSAGE_status_get || request->type == MESSAGE_stop_all ||
           error_set(error,
                     "an agent runs here with --outer-sandbox, so approvals are off and the "
                     "supervisor for %s takes no other work; use another --state-dir",
                     client->supervisor->state_dir);
}

bool agents_accept_outer_sandbox(const Workspace *workspace) {
    const Client *client;
    TAILQ_FOREACH (client, &workspace->supervisor->clients, entry)
        if (client->agent && client->agent->outer_sandbox && client->session &&
            client->session->workspace == workspace)
            return true;
    return false;
}

bool agents_reach_control(const Supervisor *supervisor) {
    const Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (child->reaches_control)
            return true;
    return false;
}

void agent_free(Agent *agent) {
    if (!agent)
        return;
    agent->owner->agent = NULL;
    TAILQ_EACH_SAFE (client, &agent->supervisor->clients, entry)
        if (client->within == agent)
            client_free(client);
    process_abandon(agent->process);
    if (agent->listener) {
        int listener = event_get_fd(agent->listener);
        event_free(agent->listener);
        close(listener);
    }
    held_request_free(agent->start);
    close_fd(&agent->holder);
    timer_free(agent->limit);
    strings_clear(&agent->hosting.agent_rules);
    free(agent);
}

bool agent_settle(Agent *agent, const Workspace *workspace, const char *run, Error *error) {
    const Session *session;
    TAILQ_FOREACH (session, &workspace->sessions, entry)
        if (streq(session->run, run))
            return error_set(error, "the run %s is in use; choose another with --run", run);
    if (agent->hosting.ci && !agent->hosting.limit_ms)
        agent->hosting.limit_ms = workspace_newest_config(workspace)->timeouts.run ?: CI_LIMIT_MS;
    return true;
}

bool agent_start(Client *client, Message *request, Error *error) {
    const Message_agent_start *start = &request->agent_start;
    int ends[2];
    if (!start->argv[0] || !start->run[0] || strlen(start->intent) > INTENT_MAX_BYTES ||
        strlen(start->name) > NAME_MAX || start->limit_ms > UINT32_MAX)
        return error_set(error, "malformed request for a run");
    if (start->outer_sandbox && client->supervisor->system)
        return error_set(error, "--outer-sandbox would turn everyone's approvals off; give it a "
                                "--state-dir of its own");
    AUTO(HeldRequest) *kept = held_request_new(request, error);
    if (!kept || !link_pair(ends, error))
        return false;
    start = &kept->message.agent_start;
    Agent *agent = client->agent = NEW(Agent);
    *agent = (Agent){.supervisor = client->supervisor,
                     .owner = client,
                     .start = steal(&kept),
                     .outer_sandbox = start->outer_sandbox,
                     .holder = ends[0],
                     .limit = timer_new(on_limit, agent),
                     .hosting = {.ci = start->ci,
                                 .unattended = start->ci || start->outer_sandbox,
                                 .limit_ms = start->limit_ms,
                                 .umask = (mode_t)start->umask,
                                 .intent = start->intent}};
    strings_add_all(&agent->hosting.agent_rules, start->agent_rules);
    Message_attach held = {.verb = SESSION_VERB_RUN,
                           .workspace = start->workspace,
                           .run = start->run,
                           .env = start->env,
                           .umask = start->umask,
                           .in = ends[1],
                           .out = fcntl(ends[1], F_DUPFD_CLOEXEC, 0)};
    bool attached = held.out >= 0 ? client_attach(client, &held, error)
                                  : error_errno(error, "cannot open the run");
    close_fd(&held.in);
    close_fd(&held.out);
    if (!attached)
        agent_free(agent);
    return attached;
}

void agent_take_launch(void *owner, const Binder *binder) {
    const Client *client = owner;
    Agent *agent = client->agent;
    AUTO(HeldRequest) *start = steal(&agent->start);
    Session *session = client->session;
    agent->hosting.intent = session->intent;
    session->binder->query.agent = NULL;
    VEC_EACH (launch, &binder->launches) {
        if ((*launch)->agent) {
            process_start_agent(agent, session->workspace, *launch, &start->message.agent_start);
            return;
        }
    }
}

void agent_take_turn(const Session *session, const Message *turn) {
    const Client *client;
    if (!session)
        return;
    TAILQ_FOREACH (client, &session->workspace->supervisor->clients, entry)
        if (client->agent && client->session && client->session->workspace == session->workspace &&
            streq(client->session->run, session->run))
            link_send_message(client->link, turn);
}
