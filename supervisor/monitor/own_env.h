/*
 * Leaves the signs by which an env file that the sandbox wrote is known to hold no secret, so that
 * it is not masked. See protocol/secrets/env_file.h. A failure here only gets the file masked.
 */
#pragma once

#include "supervisor/monitor/change.h"

/* Before a change that is allowed. */
void own_env_before(const Change *change);
/* After one that succeeded, and before the caller gets its descriptor. */
void own_env_after(const Change *change);
/* Nothing in the sandbox writes any more. */
void own_env_close(void);
