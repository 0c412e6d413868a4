/*
 * A feed takes the log to one collector, through that collector's connector. The log itself is the
 * queue: a feed holds one batch at most, and after any failure starts again from its cursor.
 */
#pragma once

#include "auditd/store/write_queue.h"

typedef TAILQ_HEAD(, Feed) Feeds;

/* Takes the supervisor's forward_keep, forward_set and forward_wire. False for anything else. */
bool feeds_take(Feeds *feeds, WriteQueue *write_queue, Message *message);
/* The log has changed. */
void feeds_wake(Feeds *feeds);
/* Appends a JSON array for `postern status`. */
void feeds_put_status(Feeds *feeds, Buf *out);
/* Runs the loop for one short, last attempt. Then saves the cursors and frees the feeds. */
void feeds_finish(Feeds *feeds);
