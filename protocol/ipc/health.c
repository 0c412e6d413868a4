#include "protocol/ipc/health.h"

static const char *const names[HEALTH_STATES] = {
    [HEALTH_OK] = "ok",
    [HEALTH_CLOCK] = "clock",
    [HEALTH_DAMAGED] = "damaged",
    [HEALTH_SLOW] = "slow",
    [HEALTH_FULL] = "full",
    [HEALTH_DELETED] = "deleted",
    [HEALTH_WRONG_KEY] = "wrong_key",
    [HEALTH_UNWRITABLE] = "unwritable",
};

const char *health_state_name(HealthState state) {
    return names[state];
}

const Health health_unanswered = {
    .state = HEALTH_SLOW,
    .problem = {"postern-auditd does not answer, so records wait in memory"},
    .remedy = {"Look for a stalled or overloaded disk under the state folder, and for a paused "
               "postern-auditd"},
};

bool health_read(Health *health, const Message_store_health *message) {
    if (message->state >= HEALTH_STATES)
        return false;
    *health = (Health){(HealthState)message->state, message->recording};
    error_set(&health->problem, "%s", message->problem);
    error_set(&health->remedy, "%s", message->remedy);
    return true;
}

Message health_message(const Health *health) {
    return *MESSAGE_OF(store_health, health->state, health->recording, health->problem.text,
                       health->remedy.text);
}

Error health_words(const Health *health) {
    Error words;
    error_set(&words, "%s. %s", health->problem.text, health->remedy.text);
    return words;
}
