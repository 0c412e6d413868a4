/* `postern audit key --rotate`, in the writer that the command started. */
#pragma once

#include "protocol/config/audit.h"

/* Before confinement: reads the private key of --key. */
bool rotate_read_key(const char *path, uint8_t secret[ED25519_KEY_BYTES], Error *error);
/* With the store's lock. `given` is the next key, or NULL for one that is made here. */
bool rotate_while_stopped(const AuditSettings *audit, const uint8_t *given, Error *error);
/* Offers the running auditd a new key, and waits until it has taken that. */
bool rotate_while_running(const uint8_t *given, Error *error);
