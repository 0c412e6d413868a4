/* Server-sent events, from bytes that may be cut anywhere. */
#pragma once

#include "protocol/base/text.h"

/* A zeroed one is ready. */
typedef struct Events {
    Buf line, type, data, pending_id;
    bool started, after_return, has_id, oversize, skipping_line, whole;
    Buf id; /* of the last whole event that had one */
    uint64_t retry_ms;
} Events;

/* Takes from `bytes` up to the end of the next event, and tells whether there was one. It is then
 * in `type` and `data`. One that passes `max` bytes comes at once, cut short and `oversize`, and
 * its rest is dropped. */
bool events_next(Events *events, Str *bytes, size_t max);
/* For a new connection: keeps only `id` and `retry_ms`. */
void events_restart(Events *events);
void events_clear(Events *events);
