#include "supervisor/survey.h"

#include "supervisor/audit.h"
#include "supervisor/child.h"
#include "supervisor/client.h"
#include "supervisor/listener.h"
#include "supervisor/tenancy.h"
#include "supervisor/workspace.h"

#include <unistd.h>

#define FLUSH_WAIT_MS 10000
#define STATUS_WAIT_MS 2000

struct Survey {
    Client *client;
    uint64_t id;
    MessageType answer;
    VEC(const Child *) awaited;
    Timer *deadline;
    StoreWait *own_flush;
    char *problem;
    bool auditd_answered;
};

void survey_free(Survey *survey) {
    if (!survey)
        return;
    store_cancel(&survey->own_flush);
    timer_free(survey->deadline);
    vec_clear(&survey->awaited);
    free(survey->problem);
    free(survey);
}

static void survey_note(Survey *survey, const char *problem) {
    if (problem && problem[0] && !survey->problem)
        survey->problem = xprintf("some records are not on disk yet: %s", problem);
}

static void survey_finish(Survey *survey) {
    survey->client->survey = NULL;
    if (survey->answer == MESSAGE_status_report) {
        Health health = audit_health(survey->client->supervisor, survey->auditd_answered);
        Message message = health_message(&health);
        link_send_message(survey->client->link, &message);
    }
    client_done(survey->client, !survey->problem, survey->problem);
    survey_free(survey);
}

static void survey_advance(Survey *survey) {
    if (survey->awaited.count == 0 && !survey->own_flush)
        survey_finish(survey);
}

static void report_workspace(const Survey *survey, const Workspace *workspace, Str json) {
    SCOPED(Strings) unsandboxed = {0};
    VEC_EACH (server, &workspace->config->servers)
        if (!server->sandbox.enabled && server->global == workspace_is_global(workspace))
            strings_add(&unsandboxed, server->name);
    if (workspace->config->commands_enabled && !workspace->config->commands_sandbox.enabled &&
        !workspace_is_global(workspace))
        strings_add(&unsandboxed, "run_command");
    link_send(survey->client->link, status_workspace, .workspace = workspace->ctx.workspace,
              .uid = workspace->account.uid, .unsandboxed = strings_list(&unsandboxed),
              .json = json);
}

/* False if this child's answer was not awaited. */
static bool survey_strike(Survey *survey, const Child *child) {
    for (size_t i = 0; i < survey->awaited.count; i++) {
        if (survey->awaited.data[i] == child) {
            vec_remove(&survey->awaited, i);
            return true;
        }
    }
    return false;
}

static void on_deadline(void *context) {
    Survey *survey = context;
    const Workspace *workspace;
    if (survey->answer == MESSAGE_flushed)
        survey_note(survey, "a process does not answer");
    else
        TAILQ_FOREACH (workspace, &survey->client->supervisor->workspaces, entry)
            if (survey_strike(survey, workspace->broker))
                report_workspace(survey, workspace, (Str){0});
    survey_finish(survey);
}

static Survey *survey_new(Client *client, MessageType answer, uint64_t wait_ms) {
    Survey *survey = client->survey = NEW(Survey);
    survey->client = client;
    survey->id = ++client->supervisor->serial;
    survey->answer = answer;
    survey->deadline = timer_new(on_deadline, survey);
    timer_start(survey->deadline, wait_ms);
    return survey;
}

static void on_own_flush(void *context, const char *problem) {
    Survey *survey = context;
    survey->own_flush = NULL;
    survey_note(survey, problem);
    survey_advance(survey);
}

void survey_flush(Client *client) {
    Survey *survey = survey_new(client, MESSAGE_flushed, FLUSH_WAIT_MS);
    bool auditor = identity_in_group(&client->identity, client->supervisor->multiuser.auditors);
    const Child *child;
    TAILQ_FOREACH (child, &client->supervisor->children, entry)
        if (child_writes_records(child) && (auditor || client_sees(client, child->user)) &&
            link_send(child->link, flush, .id = survey->id))
            vec_push(&survey->awaited, child);
    survey->own_flush = store_sync(client->supervisor->store, on_own_flush, survey);
}

void survey_status(Client *client) {
    const Supervisor *supervisor = client->supervisor;
    Survey *survey = survey_new(client, MESSAGE_status_report, STATUS_WAIT_MS);
    link_send(client->link, status_summary, .config = supervisor->config_path,
              .on_demand = supervisor->on_demand, .losses = strings_list(&supervisor->losses));
    link_send(client->link, status_process, .role = ROLE_SUPERVISOR, .pid = (uint64_t)getpid());
    if (client_sees(client, supervisor->user))
        listeners_report(supervisor, client->link);
    const Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry) {
        if (child->reaped || (child->role != ROLE_AUDITD && !client_sees(client, child->user)))
            continue;
        link_send(client->link, status_process, .role = child->role, .pid = (uint64_t)child->pid,
                  .workspace = child->workspace);
        if ((child->role == ROLE_BROKER || child->role == ROLE_AUDITD) &&
            link_send(child->link, status_ask, .id = survey->id))
            vec_push(&survey->awaited, child);
    }
    survey_advance(survey);
}

bool survey_take(Workspace *workspace, const Child *child, const Message *message) {
    bool flushed = message->type == MESSAGE_flushed;
    if (!flushed && message->type != MESSAGE_status_report)
        return false;
    uint64_t id = flushed ? message->flushed.id : message->status_report.id;
    const Client *client;
    TAILQ_FOREACH (client, &child->supervisor->clients, entry) {
        Survey *survey = client->survey;
        if (!survey || survey->id != id)
            continue;
        if (survey->answer != message->type || !survey_strike(survey, child))
            return false;
        survey->auditd_answered |= child->role == ROLE_AUDITD;
        if (flushed)
            survey_note(survey, message->flushed.problem);
        else if (workspace)
            report_workspace(survey, workspace, message->status_report.json);
        else if (client_sees(client, child->supervisor->user))
            link_send(client->link, status_collectors, message->status_report.json);
        survey_advance(survey);
    }
    return true;
}

void surveys_forget(Supervisor *supervisor, const Child *child) {
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->survey && survey_strike(client->survey, child))
            survey_advance(client->survey);
}
