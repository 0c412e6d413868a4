/* One output stream of a command: all of it up to an attachment's size, and its end in any case. */
#pragma once

#include "protocol/base/text.h"

/* A zeroed one is empty. */
typedef struct Capture {
    Buf start, end; /* `end` is used once `start` is full */
    uint64_t total;
} Capture;

/* `shown` is the most that will be asked of capture_put_ends(). */
void capture_add(Capture *capture, Str bytes, size_t shown);
/* Appends it whole if it fits in `max` bytes. Otherwise its two ends, with a note between.
 * No cut splits a configured secret. */
void capture_put_ends(const Capture *capture, size_t max, Buf *out);
void capture_clear(Capture *capture);
