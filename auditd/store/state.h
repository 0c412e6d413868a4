/* state.db: what Postern remembers and may forget. Saved values, and attachments. */
#pragma once

#include "auditd/store/database.h"
#include "protocol/ipc/store.h"
#include "protocol/runtime/moment.h"

#define ATTACHMENT_KEEP_DAYS 7
#define ATTACHMENT_KEEP_MS (ATTACHMENT_KEEP_DAYS * DAY_MS)

extern const Schema state_schema;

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
