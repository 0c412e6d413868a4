/* A `key` record, in which a log's key vouches for the one that takes its place. */
#pragma once

#include "auditd/proof/checkpoint.h"
#include "protocol/json/json.h"

typedef struct Succession {
    PublicKey previous, key;
    Checkpoint before; /* the log up to the record, as `previous` saw it */
} Succession;

/* Fails, with words that follow "it", unless `previous` signed that for this log and this place.
 * The caller compares `before` with its tree. */
bool succession_read(Succession *succession, const Json *record, const char *log_id, int64_t seq,
                     Error *error);
