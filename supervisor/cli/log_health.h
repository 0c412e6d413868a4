/* The audit log's health, as `status` and `doctor` find and show it. */
#pragma once

#include "protocol/ipc/health.h"
#include "supervisor/cli/options.h"

/* The supervisor's word if one runs. Unless that is bad, the store's files are examined too. */
bool log_health_find(const Options *options, Health *health, Error *error);
/* Whether a person must act: calls are refused, or the store is damaged. */
bool log_health_is_bad(const Health *health);
/* Adds the member "audit". */
void log_health_add_json(Buf *out, const Health *health);
void log_health_say(const Health *health);
