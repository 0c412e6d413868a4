#include "auditd/store/health.h"

#include "auditd/proof/checkpoint.h"
#include "auditd/store/state.h"
#include "protocol/base/log.h"

#define NEW_LOG                                                                                    \
    "move audit.db* out of the folder `store` in the state folder, and a new log will begin"

static Health findings[HEALTH_CHECKS];
static struct {
    void (*changed)(void *context);
    void *context;
} watcher;

static void announce(void) {
    if (watcher.changed)
        watcher.changed(watcher.context);
}

void health_report(HealthCheck check, HealthState state, const char *problem, const char *remedy) {
    Health next = {state, .recording = check > CHECK_KEY}, *finding = &findings[check];
    error_set(&next.problem, "%s", problem);
    error_set(&next.remedy, "%s", remedy);
    if (finding->state == state && streq(finding->problem.text, next.problem.text))
        return;
    *finding = next;
    log_line("%s. %s", problem, remedy);
    announce();
}

void health_clear(HealthCheck check) {
    if (findings[check].state == HEALTH_OK)
        return;
    log_line("no longer so: %s", findings[check].problem.text);
    findings[check] = (Health){0};
    announce();
}

void health_report_failure(HealthCheck check, const Error *failure) {
    const char *problem = failure->text;
    switch (failure->code) {
    case ERROR_NO_SPACE:
        health_report(check, HEALTH_FULL, problem,
                      "Free some space on the state folder's disk, and recording will go on");
        break;
    case ERROR_WRONG_KEY:
        health_report(check, HEALTH_WRONG_KEY, problem,
                      "Put the log's key back in store/" SIGNING_KEY_FILE
                      ", or in audit.signingKey and then run `postern stop`. Or " NEW_LOG);
        break;
    case ERROR_STATE_LOST:
        health_report(check, HEALTH_DELETED, problem, STATE_REMEDY);
        break;
    case ERROR_STATE_DAMAGED:
        health_report(check, HEALTH_DAMAGED, problem, STATE_REMEDY);
        break;
    case ERROR_DAMAGED:
        health_report(check, HEALTH_DAMAGED, problem,
                      "See what is left with `postern audit verify`. Then " NEW_LOG);
        break;
    case ERROR_VERSION:
        health_report(check, HEALTH_UNWRITABLE, problem,
                      "Run the Postern that wrote it, or choose another --state-dir");
        break;
    case ERROR_LOCKED:
        health_report(check, HEALTH_UNWRITABLE, problem,
                      "End the other program that has the file open for writing");
        break;
    default:
        health_report(check, HEALTH_UNWRITABLE, problem,
                      "Check the disk under the state folder, and the files in its folder `store`. "
                      "If they cannot be mended, " NEW_LOG);
    }
}

Health health_current(void) {
    Health gravest = {HEALTH_OK, .recording = true};
    for (const Health *each = findings; each < findings + HEALTH_CHECKS; each++)
        if (each->state > gravest.state && (gravest.recording || !each->recording))
            gravest = *each;
    return gravest;
}

void health_watch(void (*changed)(void *context), void *context) {
    watcher.changed = changed;
    watcher.context = context;
}
