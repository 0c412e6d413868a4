#include "supervisor/audit.h"

#include "protocol/runtime/log.h"
#include "supervisor/agent.h"
#include "supervisor/child.h"
#include "supervisor/forward.h"
#include "supervisor/store_folder.h"
#include "supervisor/survey.h"
#include "supervisor/workspace.h"

Buf audit_fields(const char *action) {
    Buf fields = {0};
    buf_putc(&fields, '{');
    json_add_text(&fields, "action", action);
    return fields;
}

void audit_record(Supervisor *supervisor, Message_record record, Buf *fields) {
    buf_putc(fields, '}');
    record.fields = buf_str(fields);
    record.user = record.user ? record.user : supervisor->user;
    record.intent = record.intent ? record.intent : run_intent(supervisor, &record);
    if (supervisor->phase != PHASE_ENDING_AUDITD)
        store_record(supervisor->store, record);
}

static int send_link(Supervisor *supervisor, Message_store_link request) {
    int ends[2];
    if (!link_pair(ends, &(Error){0}))
        return -1;
    request.link = ends[0];
    if (!link_send_message(child_link(supervisor->auditd.child),
                           &(Message){MESSAGE_store_link, .store_link = request}))
        close_fd(&ends[1]);
    return ends[1];
}

/* The sender's end of a new link, or -1 while auditd is down. */
static int audit_link(Supervisor *supervisor, Role role, uint64_t origin, const char *user,
                      const char *workspace) {
    return send_link(supervisor, (Message_store_link){role, origin, user, workspace});
}

int audit_link_person(Supervisor *supervisor, const char *user, bool only_revokes) {
    return send_link(supervisor, (Message_store_link){ROLE_CLI, origin_new(), user, "",
                                                      .only_revokes = only_revokes});
}

void audit_wire(Child *child) {
    int fd =
        audit_link(child->supervisor, child->role, child->origin, child->user, child->workspace);
    if (fd >= 0)
        link_send(child->link, wire, .role = ROLE_AUDITD, .link = fd);
}

const char *audit_problem(const Supervisor *supervisor) {
    const Child *auditd = supervisor->auditd.child;
    return auditd && auditd->ready ? NULL : supervisor->store_problem;
}

/* One failure may be chance. Sessions that never had the store would wait for it without end. */
static bool on_unusable(Supervisor *supervisor, const char *problem) {
    if (supervisor->auditd.failures == 0)
        return true;
    free(supervisor->store_problem);
    supervisor->store_problem =
        xprintf("cannot use %s/" STATE_STORE ": %s", supervisor->state_dir, problem);
    if (!supervisor->store_has_worked)
        TAILQ_EACH_SAFE (workspace, &supervisor->workspaces, entry)
            workspace_end(workspace, supervisor->store_problem);
    return true;
}

static bool on_message(void *context, Message *message) {
    Supervisor *supervisor = context;
    if (message->type == MESSAGE_store_unusable)
        return on_unusable(supervisor, message->store_unusable.problem);
    if (message->type != MESSAGE_peer_fault)
        return survey_take(NULL, supervisor->auditd.child, message);
    Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (child_writes_records(child) && child->origin == message->peer_fault.origin)
            break;
    if (child)
        child_kill(child, message->peer_fault.fault);
    else
        log_line("auditd reports that %s", message->peer_fault.fault);
    return true;
}

static void on_ended(void *context, Child *child) {
    Supervisor *supervisor = context;
    supervisor->store_has_worked |= child->ready;
    if (child->ready)
        free(steal(&supervisor->store_problem));
    service_restart_later(&supervisor->auditd);
}

void audit_configure(Supervisor *supervisor) {
    const AuditSettings *audit = &supervisor->audit;
    link_send(child_link(supervisor->auditd.child), store_configure, audit->keep_ms,
              audit->most_bytes,
              {(const char *)audit->key, audit->has_key ? sizeof(audit->key) : 0});
    forward_configure(supervisor);
}

static bool start_auditd(Supervisor *supervisor, Error *error) {
    AUTO_FREE char *folder = xprintf("%s/" STATE_STORE, supervisor->state_dir);
    ChildSpec spec = {
        .role = ROLE_AUDITD, .folder = folder, .handler = {on_message, on_ended, supervisor}};
    if (!store_folder_prepare(folder, &supervisor->tenancy, error) ||
        !(supervisor->auditd.child = child_start(supervisor, &spec, error)))
        return false;

    audit_configure(supervisor);
    int own = audit_link(supervisor, ROLE_SUPERVISOR, supervisor->origin, supervisor->user, "");
    if (own >= 0)
        store_attach(supervisor->store, own);
    Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (child_writes_records(child) && child->link)
            audit_wire(child);
    link_send(supervisor->auditd.child->link, store_recover);
    return true;
}

static void on_restart(void *context) {
    Supervisor *supervisor = context;
    Error error;
    if (start_auditd(supervisor, &error))
        return;
    log_line("%s", error.text);
    service_restart_later(&supervisor->auditd);
}

bool audit_start(Supervisor *supervisor, Error *error) {
    supervisor->store = store_new(ROLE_SUPERVISOR);
    supervisor->origin = origin_new();
    supervisor->auditd.restart = timer_new(on_restart, supervisor);
    return start_auditd(supervisor, error);
}

void audit_stop(Supervisor *supervisor) {
    timer_stop(supervisor->auditd.restart);
    child_dismiss(&supervisor->auditd.child);
    forward_stop(supervisor);
}
