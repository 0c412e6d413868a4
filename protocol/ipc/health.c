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
