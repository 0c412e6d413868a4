/* One TCP or TLS connection to a syslog collector. Each call blocks until the route's timeout. */
#pragma once

#include "protocol/runtime/text.h"

typedef struct Route Route;
typedef struct Channel Channel;

/* `settings` are those of protocol/config/forward.h. The process exits if `lifeline` hangs up
 * during a wait. */
Route *route_new(List settings, List environment, uint64_t timeout_ms, int lifeline, Error *error);

Channel *channel_open(const Route *route, Error *error);
/* Each fails if the collector has closed its end first. */
bool channel_write(Channel *channel, Str bytes, Error *error);
/* Closes our end, and succeeds only if the collector has read every byte and closed in turn. */
bool channel_finish(Channel *channel, Error *error);
void channel_free(Channel *channel);
DEFINE_AUTO(Channel, channel_free)
