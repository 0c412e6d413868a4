/* `postern audit suggest`. It only prints: the process can write no config. */
#pragma once

#include "auditd/query/reader.h"
#include "auditd/query/suggest/replay.h"

/* Loads the config that --replay names, or else the user's. Call it before reader_open(). */
Replay *suggest_prepare(const AuditOptions *options, Error *error);
bool suggest(StoreReader *reader, const AuditOptions *options, Replay *replay, Error *error);
