/* One TCP or TLS connection to a syslog collector. Each call blocks until the route's timeout. */
#pragma once

#include "protocol/base/text.h"

typedef struct SyslogRoute SyslogRoute;
typedef struct SyslogChannel SyslogChannel;

/* `settings` are those of protocol/config/forward.h. The process exits if `lifeline` hangs up
 * during a wait. */
SyslogRoute *route_new(List settings, List environment, uint64_t timeout_ms, int lifeline,
                       Error *error);

SyslogChannel *channel_open(const SyslogRoute *route, Error *error);
/* Each fails if the collector has closed its end first. */
bool channel_write(SyslogChannel *channel, Str bytes, Error *error);
/* Closes our end, and succeeds only if the collector has read every byte and closed in turn. */
bool channel_finish(SyslogChannel *channel, Error *error);
void channel_free(SyslogChannel *channel);
DEFINE_AUTO(SyslogChannel, channel_free)
