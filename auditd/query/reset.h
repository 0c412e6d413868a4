/* `postern audit reset-state`: a person's word that Postern may go on without its saved state. */
#pragma once

#include "auditd/query/options.h"

/* Makes an empty state.db where there is none, and records that. It removes nothing. */
bool reset_state(const AuditOptions *options, Error *error);
