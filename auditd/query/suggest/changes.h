/* Which past decisions a config would change. */
#pragma once

#include "auditd/query/reader.h"
#include "auditd/query/suggest/replay.h"

/* Prints them as it finds them, and then their totals: as lines for a person, or as the members
 * `changes`, `replayed` and `changed` of an open JSON object. `max` is 0 for all. */
bool changes_print(StoreReader *reader, const AuditOptions *options, Replay *replay, size_t max,
                   Error *error);
/* "tool on server: arguments", or a command's text; short, and fit for a terminal. */
void changes_put_call(Buf *out, const Json *call);
