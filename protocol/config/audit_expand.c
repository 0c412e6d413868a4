/* The parts of "audit" that have variables and files to fill in. */
#include "protocol/config/audit.h"
#include "protocol/config/forward.h"
#include "protocol/config/remote.h"
#include "protocol/config/secrets.h"

#include <math.h>

/* rsyslog, as it comes, cuts a message at 8,096 bytes. */
#define USUAL_SYSLOG_BYTES 8000
/* Loki refuses a line of over 256 KB, and nginx a request of over 1 MiB. */
#define USUAL_OTLP_BYTES 250000
#define USUAL_TIMEOUT_SECONDS 30
#define USUAL_SETTLE_SECONDS 1

static uint64_t milliseconds(const Json *entry, const char *key, double usual) {
    return (uint64_t)ceil(json_double(json_get(entry, key), usual) * 1000);
}

static bool read_collector(Collector *collector, const Json *entry, const Variables *variables,
                           Error *error) {
    /* A host's name is no secret, wherever it came from. */
    SCOPED(Strings) ignored = {0};
    AUTO_FREE char *url =
        template_fill(&(Filler){variables, true, &ignored}, json_get(entry, "url"), error);
    if (!url)
        return error_prefix(error, "url");
    secrets_from_url(&collector->secrets, url);
    collector->otlp = has_http_scheme(url);
    collector->message_bytes = (uint64_t)json_double(
        json_get(entry, "messageBytes"), collector->otlp ? USUAL_OTLP_BYTES : USUAL_SYSLOG_BYTES);
    collector->timeout_ms = milliseconds(entry, "timeout", USUAL_TIMEOUT_SECONDS);
    collector->settle_ms = milliseconds(entry, "settle", USUAL_SETTLE_SECONDS);
    strings_add_owned(&collector->settings, xprintf("url=%s", url));
    if (json_string_is(json_get(entry, "framing"), "newline"))
        strings_add(&collector->settings, "framing=newline");
    return remote_expand_access(&collector->settings,
                                &(Filler){variables, true, &collector->secrets}, entry, error) &&
           collector_check_url(entry, url, error);
}

void collectors_expand(Collectors *collectors, const Json *forward, const Variables *variables) {
    JSON_EACH_MEMBER (name, entry, forward) {
        Collector *collector = vec_push(collectors, (Collector){.name = json_cstring(name)});
        Error error;
        if (!read_collector(collector, entry, variables, &error))
            collector->problem = xstrdup(error.text);
    }
}

void collectors_read(Collectors *collectors, const Config *config, const Variables *variables) {
    collectors_expand(collectors, audit_setting(config, "forward"), variables);
}

bool audit_key_expand(uint8_t key[ED25519_KEY_BYTES], const Json *setting,
                      const Variables *variables, Error *error) {
    SCOPED(Strings) secrets = {0};
    const char *given = list_value(variables->environment, JOB_KEY_VARIABLE);
    AUTO_FREE char *pem = given
                              ? xstrdup(given)
                              : template_fill(&(Filler){variables, true, &secrets}, setting, error);
    if (!pem)
        return error_prefix(error, "audit.signingKey");
    return pem_read(pem, PEM_PRIVATE, key) ||
           error_set(error, "audit.signingKey: expected the text of an unencrypted Ed25519 key, as "
                            "`openssl genpkey -algorithm ed25519` prints it; write "
                            "\"${file:PATH}\" for a file");
}

bool audit_settings_read(AuditSettings *settings, const Config *config, const Variables *variables,
                         Error *error) {
    audit_settings_init(settings, config, variables->environment);
    return !settings->has_key ||
           audit_key_expand(settings->key, audit_setting(config, "signingKey"), variables, error);
}
