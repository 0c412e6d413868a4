#include "supervisor/daemon/core/record.h"

#include "protocol/base/log.h"
#include "supervisor/daemon/core/child.h"
#include "supervisor/daemon/core/state.h"

const char *run_intent(const Supervisor *supervisor, const Message_record *record) {
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry) {
        const Session *held = client->agent ? client->session : NULL;
        if (held && str_equal(str(record->run), str(held->run)) &&
            str_equal(str(record->user), str(held->workspace->ctx.user)) &&
            str_equal(str(record->workspace), str(held->workspace->ctx.workspace)))
            return held->intent;
    }
    return NULL;
}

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

void audit_record_gap(const Child *child, const char *fate) {
    SCOPED(Buf) fields = {0};
    AUTO_FREE char *message =
        xprintf("%s (pid %d), and its last records may be missing", fate, child->pid);
    buf_putc(&fields, '{');
    json_add_text(&fields, "reason", "process_lost");
    json_add_text(&fields, "message", message);
    audit_record(
        child->supervisor,
        (Message_record){.event = GAP_EVENT, .user = child->user, .workspace = child->workspace},
        &fields);
    drain_note_loss(child->supervisor, message);
}

const char *audit_problem(const Supervisor *supervisor) {
    const Child *auditd = supervisor->auditd.child;
    return auditd && auditd->ready ? NULL : supervisor->store_problem;
}

bool audit_is_failing(const Supervisor *supervisor) {
    return supervisor->log.health.state != HEALTH_OK && !supervisor->log.health.recording;
}

Health audit_health(const Supervisor *supervisor, bool answered) {
    const AuditdState *log = &supervisor->log;
    if (answered || audit_is_failing(supervisor))
        return log->health;
    return log->loss.text[0] ? (Health){HEALTH_DELETED, .problem = log->loss,
                                        .remedy = {"Wait a moment, and a new log will begin"}}
                             : health_unanswered;
}

void drain_note_progress(Supervisor *supervisor) {
    supervisor->drain.progress_ms = clock_ms();
}

void drain_note_loss(Supervisor *supervisor, const char *cause) {
    Error *loss = &supervisor->drain.loss;
    if (supervisor->phase == PHASE_SERVING || loss->text[0] ||
        (audit_problem(supervisor) && !supervisor->log.has_recorded)) /* no agent was served */
        return;
    error_set(loss, "Postern has stopped, but its audit log has a gap: %s", cause);
    log_line("%s", loss->text);
}
