#include "supervisor/daemon/control/drain.h"

#include "protocol/base/log.h"
#include "supervisor/daemon/control/auditd.h"
#include "supervisor/daemon/control/client.h"
#include "supervisor/daemon/control/orphan.h"
#include "supervisor/daemon/core/child.h"

/* With nothing confirmed: by an auditd that is silent, and by one that has said why it cannot. */
#define SILENT_WAIT_MS 30000
#define FAILING_WAIT_MS 5000
/* The fault may be auditd's own, and the senders still have all that it has not confirmed. */
#define REPLACE_AFTER_MS 20000
/* Progress is the children's own word, so it has a bound too. */
#define TOTAL_WAIT_MS 600000
#define FIRST_NOTICE_MS 2000
#define NOTICE_EVERY_MS 20000

static bool has_draining_child(const Supervisor *supervisor) {
    const Child *child;
    TAILQ_FOREACH (child, &supervisor->children, entry)
        if (child->draining)
            return true;
    return false;
}

static uint64_t patience_ms(const Supervisor *supervisor) {
    if (!audit_is_failing(supervisor))
        return SILENT_WAIT_MS;
    /* Then no call was answered, or no store is left to wait for. */
    if (!supervisor->log.has_recorded ||
        (!supervisor->auditd.child && orphan_check(supervisor) == ORPHAN_WITHOUT_FOLDER))
        return 0;
    return FAILING_WAIT_MS;
}

static void tell_those_who_wait(Supervisor *supervisor) {
    Health health = audit_health(supervisor, false);
    AUTO_FREE char *text = xprintf("waiting for the last records: %s", health_words(&health).text);
    const Client *client;
    TAILQ_FOREACH (client, &supervisor->clients, entry)
        if (client->awaits_exit)
            link_send(client->link, notice, text);
}

static void give_up(Supervisor *supervisor) {
    Health health = audit_health(supervisor, false);
    supervisor->drain.given_up = true;
    AUTO_FREE char *cause = xprintf("%s. `postern doctor` says what to do", health.problem.text);
    drain_note_loss(supervisor, cause);
    if (!audit_is_failing(supervisor))
        child_kill(supervisor->auditd.child, "it did not answer at a stop");
    if (supervisor->phase == PHASE_ENDING_AUDITD)
        audit_stop(supervisor);
}

void drain_look(Supervisor *supervisor) {
    Drain *drain = &supervisor->drain;
    uint64_t now = clock_ms();
    bool children_wait = has_draining_child(supervisor);
    bool waits = children_wait || supervisor->phase == PHASE_FLUSHING ||
                 (supervisor->phase == PHASE_ENDING_AUDITD && supervisor->auditd.child);
    if (!waits || (drain->unasked && children_wait && supervisor->log.has_recorded) ||
        !drain->began_ms)
        drain->began_ms = drain->progress_ms = now;
    if (now - drain->progress_ms >= REPLACE_AFTER_MS && !drain->replaced_auditd) {
        drain->replaced_auditd = true;
        child_kill(supervisor->auditd.child, "it did not answer at a stop");
    }
    if (waits && !drain->given_up &&
        (now - drain->progress_ms >= patience_ms(supervisor) ||
         now - drain->began_ms >= TOTAL_WAIT_MS))
        give_up(supervisor);

    if (drain->given_up) {
        TAILQ_EACH_SAFE (child, &supervisor->children, entry)
            if (child->draining)
                child_kill(child, "the stop gave up waiting for its records");
    } else if (supervisor->phase != PHASE_ENDING_AUDITD &&
               now - drain->began_ms >= FIRST_NOTICE_MS &&
               (!drain->told_ms || now - drain->told_ms >= NOTICE_EVERY_MS)) {
        drain->told_ms = now;
        tell_those_who_wait(supervisor);
    }
}
