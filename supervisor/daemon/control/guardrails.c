#include "supervisor/daemon/control/guardrails.h"

#include "protocol/base/log.h"
#include "protocol/config/config_file.h"
#include "supervisor/daemon/control/reload.h"
#include "supervisor/daemon/workspace/resolver.h"
#include "supervisor/daemon/workspace/workspace.h"

#define LOOK_MS 500
#define RETRY_MS 5000 /* what was wrong may lie outside the guardrails */

static bool take_collector(void *context, const Message *answer) {
    const Message_collector_resolved *found = &answer->collector_resolved;
    if (answer->type != MESSAGE_collector_resolved)
        return answer->type == MESSAGE_audit_resolved;
    if (found->problem[0])
        error_set(context, "the guardrails require the collector %s, which cannot be used: %s",
                  found->name, found->problem);
    return true;
}

bool guardrails_are_met(Supervisor *supervisor, const Config *top, Error *error) {
    const Json *required = audit_setting(top, "required");
    Error unusable = {0};
    if (top->needs_service && !supervisor->system)
        return error_set(error,
                         "the guardrail service.required lets only the system service run on this "
                         "machine. Leave out --ci, --state-dir and POSTERN_STATE_DIR, or ask the "
                         "administrator to start it");
    return !required ||
           (resolver_ask_audit(supervisor, MESSAGE_OF(resolve_audit, true, json_raw(required)),
                               take_collector, &unusable, error) &&
            (!unusable.text[0] || error_set(error, "%s", unusable.text)));
}

void guardrails_settle(Supervisor *supervisor) {
    supervisor->guardrails.barred = false;
    supervisor->guardrails.problem = (Error){0};
}

void guardrails_look_again(Supervisor *supervisor) {
    supervisor->guardrails.stamp = (Digest){0};
}

static void bar(Supervisor *supervisor, const Error *cause) {
    GuardrailsState *state = &supervisor->guardrails;
    error_set(&state->problem, "Postern serves nobody until the new guardrails are met: %s",
              cause->text);
    if (!state->barred)
        log_line("%s", state->problem.text);
    state->barred = true;
    TAILQ_EACH_SAFE (workspace, &supervisor->workspaces, entry)
        workspace_end(workspace, state->problem.text);
}

void guardrails_look(Supervisor *supervisor) {
    GuardrailsState *state = &supervisor->guardrails;
    Error error;
    if (!state->timer || supervisor->reload || supervisor->phase != PHASE_SERVING)
        return;
    const Digest stamp = guardrails_stamp();
    if (streq(stamp.hex, state->stamp.hex) &&
        !(state->problem.text[0] && clock_ms() - state->read_ms >= RETRY_MS))
        return;
    state->stamp = stamp;
    state->read_ms = clock_ms();
    const GuardrailsFate fate = reload_guardrails(supervisor, &error);
    if (fate == GUARDRAILS_TAKEN)
        guardrails_settle(supervisor);
    else if (fate == GUARDRAILS_UNMET)
        bar(supervisor, &error);
    else if (fate == GUARDRAILS_BROKEN && !state->barred)
        state->problem = error;
}

static void on_timer(void *context) {
    Supervisor *supervisor = context;
    guardrails_look(supervisor);
    timer_start(supervisor->guardrails.timer, LOOK_MS);
}

void guardrails_watch(Supervisor *supervisor) {
    supervisor->guardrails.timer = timer_new(on_timer, supervisor);
    timer_start(supervisor->guardrails.timer, LOOK_MS);
}
