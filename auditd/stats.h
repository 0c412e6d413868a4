/* `postern audit stats`: how calls ended and how long they took. */
#pragma once

#include "auditd/reader.h"

typedef struct Stats Stats;

/* `by` is tool, server, user, run or workspace, and is borrowed. */
Stats *stats_new(const char *by);
void stats_free(Stats *stats);
DEFINE_AUTO(Stats, stats_free)
/* Takes a `call` record, and keeps 4 bytes for its duration. */
void stats_add(Stats *stats, const Json *record);
void stats_put_json(Buf *out, Stats *stats);

bool stats(Reader *reader, const Options *options, Error *error);
