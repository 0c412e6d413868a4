/* What the supervisor has for a launcher's monitors. The launcher passes it on unread. */
#pragma once

#include "supervisor/launcher/launcher.h"

/* False for a message that is none of theirs. */
bool monitor_feed_take(Message *message);
/* Brings a new monitor up to date. */
void monitor_feed_open(const LiveSandbox *live);
void monitor_feed_take_flushed(const LiveSandbox *live, uint64_t id);
/* Its monitor will answer no more. */
void monitor_feed_forget(const LiveSandbox *live);
