/* The settings of the log as a whole, which only the top level of a config may have. */
#pragma once

#include "protocol/base/pem.h"
#include "protocol/config/expand.h"

/* How `postern run --ci` gives its supervisor a key, in place of audit.signingKey. */
#define JOB_KEY_VARIABLE "POSTERN_JOB_KEY"
/* The same way, what the job is of. */
#define CI_REPOSITORY_VARIABLE "POSTERN_CI_REPOSITORY"
#define CI_COMMIT_VARIABLE "POSTERN_CI_COMMIT"
#define CI_JOB_VARIABLE "POSTERN_CI_JOB"

typedef struct AuditSettings {
    uint64_t keep_ms, max_bytes;  /* 0 is no limit */
    bool states_age, states_size; /* else that limit is the default */
    bool has_key;
    uint8_t key[ED25519_KEY_BYTES];
} AuditSettings;

/* All but the bytes of the key. */
void audit_settings_init(AuditSettings *settings, const Config *config, List environment);
/* In audit_expand.c. A failure's text holds no part of the key. */
bool audit_key_expand(uint8_t key[ED25519_KEY_BYTES], const Json *setting,
                      const Variables *variables, Error *error);
/* Both of those. */
bool audit_settings_read(AuditSettings *settings, const Config *config, const Variables *variables,
                         Error *error);
/* A member of the top level's "audit", or NULL. */
const Json *audit_setting(const Config *config, const char *name);
