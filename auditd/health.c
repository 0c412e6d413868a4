#include "auditd/health.h"

#include "protocol/runtime/log.h"
#include "protocol/runtime/text.h"

static Finding findings[HEALTH_CHECKS];
static struct {
    void (*changed)(void *context);
    void *context;
} watcher;

static void announce(void) {
    if (watcher.changed)
        watcher.changed(watcher.context);
}

void health_report(HealthCheck check, HealthState state, const char *problem, const char *remedy) {
    Finding next = {.state = state}, *finding = &findings[check];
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
    findings[check] = (Finding){0};
    announce();
}

bool health_is_recording(void) {
    return findings[CHECK_COMMIT].state == HEALTH_OK;
}

const Finding *health_current(void) {
    const Finding *gravest = &findings[CHECK_COMMIT];
    for (size_t i = 0; health_is_recording() && i < HEALTH_CHECKS; i++)
        if (findings[i].state > gravest->state)
            gravest = &findings[i];
    return gravest;
}

void health_watch(void (*changed)(void *context), void *context) {
    watcher.changed = changed;
    watcher.context = context;
}
