/* Records that belong to a call's story, though they carry another call's id. */
#pragma once

#include "auditd/search/damage.h"
#include "protocol/json/json.h"

/* Adds their lines, oldest first: the request and answer of the approval that the call used, the
 * approval that saved its grant, and the nearest other tries of the same call in its run.
 * `damage` is as in a Query. */
bool related_find(Database *audit_log, Damage *damage, const Json *call, int64_t seq,
                  Strings *lines, Error *error);
