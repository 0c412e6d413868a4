#include "supervisor/daemon/core/gather.h"

#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/core/record.h"

#define FLUSH_WAIT_MS 10000
#define STATUS_WAIT_MS 2000

struct Gather {
    Client *client;
    uint64_t id;
    MessageType answer;
    VEC(const Child *) awaited;
    Timer *deadline;
    StoreWait *own_flush;
    char *problem;
    bool auditd_answered;
};

void gather_free(Gather *gather) {
    if (!gather)
        return;
    store_cancel(&gather->own_flush);
    timer_free(gather->deadline);
    vec_clear(&gather->awaited);
    free(gather->problem);
    free(gather);
}

static void gather_note(Gather *gather, const char *problem) {
    if (problem && problem[0] && !gather->problem)
        gather->problem = xprintf("some records are not on disk yet: %s", problem);
}

static void gather_finish(Gather *gather) {
    gather->client->gather = NULL;
    if (gather->answer == MESSAGE_status_report) {
        Health health = audit_health(gather->client->supervisor, gather->auditd_answered);
        Message message = health_message(&health);
        link_send_message(gather->client->link, &message);
    }
    client_done(gather->client, !gather->problem, gather->problem);
    gather_free(gather);
}

static void gather_advance(Gather *gather) {
    if (gather->awaited.count == 0 && !gather->own_flush)
        gather_finish(gather);
}

static void report_workspace(const Gather *gather, const Workspace *workspace, Str json) {
    SCOPED(Strings) unsandboxed = {0};
    VEC_EACH (server, &workspace->config->servers)
        if (!server->sandbox.enabled && server->global == workspace_is_global(workspace))
            strings_add(&unsandboxed, server->name);
    if (workspace->config->commands_enabled && !workspace->config->commands_sandbox.enabled &&
        !workspace_is_global(workspace))
        strings_add(&unsandboxed, "run_command");
    link_send(gather->client->link, status_workspace, .workspace = workspace->ctx.workspace,
              .uid = workspace->account.uid, .unsandboxed = strings_list(&unsandboxed),
              .json = json);
}

/* False if this child's answer was not awaited. */
static bool gather_strike(Gather *gather, const Child *child) {
    for (size_t i = 0; i < gather->awaited.count; i++) {
        if (gather->awaited.data[i] == child) {
            vec_remove(&gather->awaited, i);
            return true;
        }
    }
    return false;
}

static void on_deadline(void *context) {
    Gather *gather = context;
    const Workspace *workspace;
    if (gather->answer == MESSAGE_flushed)
        gather_note(gather, "a process does not answer");
    else
        TAILQ_FOREACH (workspace, &gather->client->supervisor->workspaces, entry)
            if (gather_strike(gather, workspace->broker))
                report_workspace(gather, workspace, (Str){0});
    gather_finish(gather);
}

static Gather *gather_new(Client *client, MessageType answer, uint64_t wait_ms) {
    Gather *gather = client->gather = NEW(Gather);
    gather->client = client;
    gather->id = ++client->supervisor->serial;
    gather->answer = answer;
    gather->deadline = timer_new(on_deadline, gather);
    timer_start(gather->deadline, wait_ms);
    return gather;
}

static void on_own_flush(void *context, const char *problem) {
    Gather *gather = context;
    gather->own_flush = NULL;
    gather_note(gather, problem);
    gather_advance(gather);
}

void gather_flush(Client *client) {
    Gather *gather = gather_new(client, MESSAGE_flushed, FLUSH_WAIT_MS);
    bool auditor = identity_in_group(&client->identity, client->supervisor->multiuser.auditors);
    const Child *child;
    TAILQ_FOREACH (child, &client->supervisor->children, entry)
        if ((child_writes_records(child) || child->role == ROLE_LAUNCHER) &&
            (auditor || client_sees(client, child->user)) &&
            link_send(child->link, flush, .id = gather->id))
            vec_push(&gather->awaited, child);
    gather->own_flush = store_sync(client->supervisor->store, on_own_flush, gather);
}

void gather_status(Client *client) {
    const Supervisor *supervisor = client->supervisor;
    Gather *gather = gather_new(client, MESSAGE_status_report, STATUS_WAIT_MS);
    const char *only = as_service_user(supervisor, &client->identity) ? client->user : "";
    const Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry) {
        if (child->reaped || child->role == ROLE_RESOLVER ||
            (child->role != ROLE_AUDITD && !client_sees(client, child->user)))
            continue;
        link_send(client->link, status_process, .role = child->role, .pid = (uint64_t)child->pid,
                  .workspace = child->workspace);
        if ((child->role == ROLE_BROKER || child->role == ROLE_AUDITD) &&
            link_send(child->link, status_ask, .id = gather->id, .user = only))
            vec_push(&gather->awaited, child);
    }
    gather_advance(gather);
}

bool gather_take(Workspace *workspace, const Child *child, const Message *message) {
    bool flushed = message->type == MESSAGE_flushed;
    if (!flushed && message->type != MESSAGE_status_report)
        return false;
    uint64_t id = flushed ? message->flushed.id : message->status_report.id;
    const Client *client;
    TAILQ_FOREACH (client, &child->supervisor->clients, entry) {
        Gather *gather = client->gather;
        if (!gather || gather->id != id)
            continue;
        if (gather->answer != message->type || !gather_strike(gather, child))
            return false;
        gather->auditd_answered |= child->role == ROLE_AUDITD;
        if (child->role == ROLE_LAUNCHER) { /* what its monitors reported is in our own queue */
            store_cancel(&gather->own_flush);
            gather->own_flush = store_sync(child->supervisor->store, on_own_flush, gather);
        } else if (flushed)
            gather_note(gather, message->flushed.problem);
        else if (workspace)
            report_workspace(gather, workspace, message->status_report.json);
        else
            link_send(client->link, status_store, message->status_report.json);
        gather_advance(gather);
    }
    return true;
}

void gathers_forget(Supervisor *supervisor, const Child *child) {
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->gather && gather_strike(client->gather, child))
            gather_advance(client->gather);
}
