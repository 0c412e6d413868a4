/* What a reader of audit.db found that it could not read, and what it can still get at. */
#pragma once

#include "auditd/db/salvage.h"

#define DAMAGE_REMEDY                                                                              \
    "Run `postern stop`. Then restore the store from a backup, or move audit.db* out of it to "    \
    "start a new log"

/* Both ends belong to it. */
typedef struct SeqRange {
    int64_t first, last;
} SeqRange;

/* A zeroed one has found nothing. */
typedef struct Damage {
    bool found;
    Error cause;        /* the first sign of it */
    VEC(SeqRange) lost; /* in order, and apart from each other */
    bool end_unknown;   /* records after the last that was read may be lost too */
    uint64_t changes;   /* grows whenever the above has news */
    bool may_salvage;   /* the owner can wait while the whole file is read once */
    bool renumbered;    /* the rows are a copy of several logs, so a line has another seq */
    Salvage *salvage;
} Damage;

void damage_clear(Damage *damage);
DEFINE_SCOPED(Damage, damage_clear)

/* Damage that has cost no record so far. */
void damage_note(Damage *damage, const char *cause);
void damage_lose(Damage *damage, int64_t seq);
/* NULL unless `may_salvage`. */
Salvage *damage_salvage(Damage *damage, Database *audit_log);
/* One sentence, with every range that is lost. */
void damage_describe(const Damage *damage, Buf *out);
