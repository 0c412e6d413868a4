/* state.db: what Postern remembers and may forget. Saved values, and attachments. */
#pragma once

#include "auditd/db/schema.h"
#include "protocol/base/time_parse.h"
#include "protocol/ipc/store.h"

#define ATTACHMENT_KEEP_MS (ATTACHMENT_KEEP_DAYS * DAY_MS)
/* No attachment is younger than a later one, whatever the clock said of it. */
#define LAST_ATTACHMENT_EXPIRED_BY                                                                 \
    "(SELECT max(id) FROM attachments INDEXED BY attachments_by_expiry WHERE expires <= ?)"

#define STATE_REMEDY                                                                               \
    "Run `postern stop`. Then restore state.db from a backup, or move state.db* out of the store " \
    "and run `postern audit reset-state`, which starts without pins, saved approvals and API keys"

/* A pin or an idempotency key that is missing would let more through. So this refuses a file whose
 * saved values are damaged, and makes a new one only beside a log that has no records. */
Database *state_open(Database *audit_log, Error *error);
/* Saves the clock. Accepts NULL. */
void state_close(Database *state, Database *audit_log);

bool state_may_write(Role role, const Message_state_write *write);
bool state_may_read(Role role, uint64_t space);

/* `write` has its true user and workspace. */
bool state_write(Database *state, const Message_state_write *write, Error *error);

typedef struct Owner {
    const char *user;
    const char *workspace; /* for a read, NULL is every workspace */
} Owner;

/* Visits the entries that have not expired, in order, until `visit` fails. */
typedef bool StateVisit(void *context, const StoreEntry *entry, Error *error);
bool state_read(Database *state, Owner owner, const Message_state_read *read, StateVisit *visit,
                void *context, Error *error);

bool state_attach(Database *state, Owner owner, const Message_attachment *attachment, Error *error);
/* Removes what has expired, and gives its space back. */
bool state_sweep(Database *state, Error *error);
