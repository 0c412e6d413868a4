/*
 * The queue of writes that are not on disk yet, and the commit that takes many of them at once.
 * A write stays queued until it is committed, so a full disk loses nothing.
 */
#pragma once

#include "auditd/store/audit_log.h"
#include "auditd/store/gap.h"
#include "auditd/store/origins.h"
#include "auditd/store/retention.h"
#include "auditd/store/state.h"

typedef enum Book {
    BOOK_STATE,
    BOOK_AUDIT_LOG,
    BOOKS
} Book;

/* One sender, as the write queue sees it. It must outlive its queued writes. */
typedef struct Author {
    uint64_t origin;
    Owner owner;
    size_t queued;
    uint64_t committed;      /* every write up to this serial has left the queue */
    uint64_t saved[BOOKS];   /* the last serial in each file */
    uint64_t applied[BOOKS]; /* the same, with the open transaction */
} Author;

typedef struct WriteQueue {
    AuditLog audit_log;
    Database *state;
    Retention retention;
    STAILQ_HEAD(, QueuedWrite) queue;
    size_t queued_bytes;
    size_t queued_for_state; /* entries that can change what a read sees */
} WriteQueue;

/* The caller holds the folder's lock. */
bool write_queue_open(WriteQueue *write_queue, Error *error);
/* What is still queued is dropped. */
void write_queue_close(WriteQueue *write_queue);
DEFINE_SCOPED(WriteQueue, write_queue_close)

/* Looks up how far `origin` had got. */
bool write_queue_meet(WriteQueue *write_queue, Author *author, Error *error);

/* Each copies what it is given. The first fails if the record is malformed. */
bool write_queue_add_record(WriteQueue *write_queue, Author *author, const Message_record *record,
                            Error *error);
void write_queue_add_attachment(WriteQueue *write_queue, Author *author,
                                const Message_attachment *attachment);
void write_queue_add_write(WriteQueue *write_queue, Author *author,
                           const Message_state_write *write);
/* See recover_calls(). Takes `living`. */
void write_queue_add_recovery(WriteQueue *write_queue, Origins living);
/* See gap.h. */
void write_queue_add_handover(WriteQueue *write_queue, Handover handover);
void write_queue_add_loss(WriteQueue *write_queue, const char *loss);

/* Whether this author has a queued write that the read would see. */
bool write_queue_holds_back(const WriteQueue *write_queue, const Author *author,
                            const Message_state_read *read);
/* Puts the whole queue on disk. After a failure, the part that is not there is still queued. */
bool write_queue_commit(WriteQueue *write_queue, Error *error);
/* One step of retention. A failure is reported as its health, and stops no recording. */
void write_queue_prune(WriteQueue *write_queue);
