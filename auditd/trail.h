/* audit.db: records and receipts, which only grow, and which calls have begun and not ended. */
#pragma once

#include "auditd/database.h"
#include "auditd/record.h"

extern const Schema trail_schema;

typedef struct Trail {
    Database *database;
    int64_t last_seq; /* 0 until it is looked up, and again after a rollback */
    Buf line;
} Trail;

bool trail_open(Trail *trail, Error *error);
void trail_close(Trail *trail);
/* A `call.begin` opens a call for this origin, and a `call` closes it. */
bool trail_append(Trail *trail, uint64_t origin, const Record *record, Error *error);
void trail_rollback(Trail *trail);
