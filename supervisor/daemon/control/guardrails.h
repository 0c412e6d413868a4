/*
 * Keeping a running supervisor under the guardrails as they are on disk.
 *
 * They are looked at twice a second, and before each session. Ones that are broken, half written or
 * gone leave the old ones in force. Valid ones that this supervisor cannot meet bar it: it ends its
 * workspaces, and opens none until they and the config agree again.
 */
#pragma once

#include "supervisor/daemon/core/supervisor.h"

/* What the guardrails ask of the supervisor itself. `top` is the config that would be in force. */
bool guardrails_are_met(Supervisor *supervisor, const Config *top, Error *error);
void guardrails_watch(Supervisor *supervisor);
/* It may begin a reload. */
void guardrails_look(Supervisor *supervisor);
/* A reload has put the files in force as they were read. */
void guardrails_settle(Supervisor *supervisor);
/* A reload has failed late, so the next look reads them even if they have not changed. */
void guardrails_look_again(Supervisor *supervisor);
