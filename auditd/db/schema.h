/* The store's two files, as the writer makes them and every reader finds them. */
#pragma once

#include "auditd/db/database.h"

#define ATTACHMENT_KEEP_DAYS 7

extern const DatabaseSchema audit_log_schema, state_schema;
/* Each drops something of an older format, if it is there. A bad page makes that fail, so it is no
 * part of the migration: the log works either way. */
extern const List audit_log_leftovers;

/* Succeeds with a NULL *state if nothing was ever stored. `audit_log` may be NULL. */
bool state_open_to_read(Database *audit_log, Database **state, Error *error);
