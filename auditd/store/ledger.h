/*
 * The queue of writes that are not on disk yet, and the commit that takes many of them at once.
 * A write stays queued until it is committed, so a full disk loses nothing.
 */
#pragma once

#include "auditd/store/gap.h"
#include "auditd/store/origins.h"
#include "auditd/store/retention.h"
#include "auditd/store/state.h"
#include "auditd/store/trail.h"

typedef enum Book {
    BOOK_STATE,
    BOOK_AUDIT_LOG,
    BOOKS
} Book;

/* One sender, as the ledger sees it. It must outlive its queued writes. */
typedef struct Author {
    uint64_t origin;
    Owner owner;
    size_t queued;
    uint64_t committed;      /* every write up to this serial has left the queue */
    uint64_t saved[BOOKS];   /* the last serial in each file */
    uint64_t applied[BOOKS]; /* the same, with the open transaction */
} Author;

typedef struct Ledger {
    AuditLog audit_log;
    Database *state;
    Retention retention;
    STAILQ_HEAD(, Entry) queue;
    size_t queued_bytes;
    size_t queued_for_state; /* entries that can change what a read sees */
} Ledger;

/* The caller holds the folder's lock. */
bool ledger_open(Ledger *ledger, Error *error);
/* What is still queued is dropped. */
void ledger_close(Ledger *ledger);
DEFINE_SCOPED(Ledger, ledger_close)

/* Looks up how far `origin` had got. */
bool ledger_meet(Ledger *ledger, Author *author, Error *error);

/* Each copies what it is given. The first fails if the record is malformed. */
bool ledger_add_record(Ledger *ledger, Author *author, const Message_record *record, Error *error);
void ledger_add_attachment(Ledger *ledger, Author *author, const Message_attachment *attachment);
void ledger_add_write(Ledger *ledger, Author *author, const Message_state_write *write);
/* See recover_calls(). Takes `living`. */
void ledger_add_recovery(Ledger *ledger, Origins living);
/* See gap.h. */
void ledger_add_handover(Ledger *ledger, Handover handover);
void ledger_add_loss(Ledger *ledger, const char *loss);

/* Whether this author has a queued write that the read would see. */
bool ledger_holds_back(const Ledger *ledger, const Author *author, const Message_state_read *read);
/* Puts the whole queue on disk. After a failure, the part that is not there is still queued. */
bool ledger_commit(Ledger *ledger, Error *error);
/* One step of retention. A failure is reported as its health, and stops no recording. */
void ledger_prune(Ledger *ledger);
