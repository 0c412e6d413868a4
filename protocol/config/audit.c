#include "protocol/config/audit.h"

#include "protocol/config/template.h"

#include <math.h>

#define USUAL_DAYS 90
#define USUAL_BYTES (4096.0 * MIB)
#define DAY_MS 86400000

const Json *audit_setting(const Config *config, const char *name) {
    return json_get(config_top_key(config, "audit"), name);
}

bool audit_settings_read(AuditSettings *settings, const Config *config, const Variables *variables,
                         Error *error) {
    SCOPED(Strings) secrets = {0};
    const Json *key = audit_setting(config, "signingKey");
    const char *given = list_value(variables->environment, JOB_KEY_VARIABLE);
    *settings = (AuditSettings){
        .keep_ms = (uint64_t)ceil(json_double(audit_setting(config, "retentionDays"), USUAL_DAYS) *
                                  DAY_MS),
        .max_bytes = (uint64_t)json_double(audit_setting(config, "retentionBytes"), USUAL_BYTES),
        .states_age = audit_setting(config, "retentionDays") != NULL,
        .states_size = audit_setting(config, "retentionBytes") != NULL,
        .has_key = key || given,
    };
    if (!settings->has_key)
        return true;
    AUTO_FREE char *pem =
        given ? xstrdup(given) : template_fill(&(Filler){variables, true, &secrets}, key, error);
    if (!pem)
        return error_prefix(error, "audit.signingKey");
    return pem_read(pem, PEM_PRIVATE, settings->key) ||
           error_set(error, "audit.signingKey: expected the text of an unencrypted Ed25519 key, as "
                            "`openssl genpkey -algorithm ed25519` prints it; write "
                            "\"${file:PATH}\" for a file");
}
