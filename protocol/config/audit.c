#include "protocol/config/audit.h"

#include "protocol/config/forward.h"

#include <math.h>

#define USUAL_DAYS 90
#define USUAL_BYTES (4096.0 * MIB)
#define DAY_MS 86400000

const Json *audit_setting(const Config *config, const char *name) {
    return json_get(json_get(config->doc.nodes.data, "audit"), name);
}

void audit_settings_init(AuditSettings *settings, const Config *config, List environment) {
    const Json *key = audit_setting(config, "signingKey");
    const char *given = list_value(environment, JOB_KEY_VARIABLE);
    *settings = (AuditSettings){
        .keep_ms = (uint64_t)ceil(json_double(audit_setting(config, "retentionDays"), USUAL_DAYS) *
                                  DAY_MS),
        .max_bytes = (uint64_t)json_double(audit_setting(config, "retentionBytes"), USUAL_BYTES),
        .states_age = audit_setting(config, "retentionDays") != NULL,
        .states_size = audit_setting(config, "retentionBytes") != NULL,
        .has_key = key || given,
    };
}

void collector_clear(Collector *collector) {
    free(collector->name);
    free(collector->problem);
    strings_clear(&collector->settings);
    strings_clear(&collector->secrets);
    strings_clear(&collector->fingerprints);
    *collector = (Collector){0};
}

void collectors_clear(Collectors *collectors) {
    VEC_EACH (collector, collectors)
        collector_clear(collector);
    vec_clear(collectors);
}
