/*
 * Going on with one log under a new key.
 *
 * One transaction records that the old key vouches for the new one, and signs the log's checkpoints
 * anew. So a store or a bundle always has a single key, and its `key` records say what came before.
 *
 * The store's own key changes by way of NEXT_KEY_FILE. A person's command puts that in place, and
 * whoever holds the store's lock takes it. It gets the key's usual name only after the commit, so a
 * crash at any point leaves the log's key in one of the two files.
 */
#pragma once

#include "auditd/store/audit_log.h"

/* Commits the change. It takes `next`, also if it fails. */
bool rotation_commit(AuditLog *audit_log, Signer *next, Error *error);

/* Makes NEXT_KEY_FILE, unless one waits already. */
bool rotation_offer(Error *error);
bool rotation_is_offered(void);
/* Rotates to the key of NEXT_KEY_FILE. */
bool rotation_take(AuditLog *audit_log, Error *error);
