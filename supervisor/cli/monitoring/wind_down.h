/* The wait of `postern stop --drain`. */
#pragma once

#include "supervisor/cli/connection.h"

/* Returns once the agents have finished, or the time is up. The supervisor takes no new agent for
 * as long as `link` stays open. */
bool wind_down(Link *link, uint64_t limit_ms, Error *error);
