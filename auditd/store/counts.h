/*
 * What the records have added up to since auditd started, for `postern metrics`. A record counts
 * once it is on disk, so one that is repeated or rolled back counts once, and a broker's restart
 * loses nothing. Each account has counts of its own, beside those of all.
 */
#pragma once

#include "auditd/db/record.h"
#include "protocol/base/map.h"

typedef struct Increment {
    uint64_t *counter, amount;
} Increment;

/* Zeroed, it is ready. */
typedef struct Counts {
    Map accounts; /* "" has the sum */
    VEC(Increment) uncommitted;
} Counts;

void counts_clear(Counts *counts);
void counts_note(Counts *counts, const Record *record);
void counts_commit(Counts *counts);
void counts_rollback(Counts *counts);
/* Adds the member "counts": those of this account, or with "" of all. */
void counts_add_json(const Counts *counts, const char *account, Buf *out);
