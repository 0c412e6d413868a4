/*
 * What audit.db says of the log as a whole. Reading it needs no secret.
 *
 * `head` has one row. Each commit replaces its checkpoint, so no stored record is ever unsigned.
 * `checkpoints` keeps some of the earlier ones, by size, for as long as their last record.
 */
#pragma once

#include "auditd/db/database.h"
#include "auditd/proof/checkpoint.h"

typedef struct Head {
    bool found; /* false while nothing was ever recorded */
    PublicKey key;
    Buf note;             /* the latest checkpoint, which `key` has signed */
    Checkpoint latest;    /* what it says */
    Tree tree;            /* of every record so far */
    Tree pruned;          /* of those that retention has removed */
    int64_t pruned_until; /* the time of the newest of them */
    Buf pruned_note;      /* signed, so that auditd never carries on from a cut it did not make */
} Head;

/* Fails if the row contradicts itself. `audit_log` may be NULL. */
bool head_load(Head *head, Database *audit_log, Error *error);
void head_clear(Head *head);
DEFINE_SCOPED(Head, head_clear)
