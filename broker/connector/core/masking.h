/* A remote server's keys are masked by its connector, so that the broker never sees them. Only the
 * connector knows those that come from a login. */
#pragma once

#include "protocol/redact/mask.h"

/* Takes the settings of protocol/config/remote.h. */
void masking_add_settings(List settings);
/* Accepts NULL. Only the latest tokens are kept. */
void masking_add_token(const char *token);
const Masker *masking_masker(void);
