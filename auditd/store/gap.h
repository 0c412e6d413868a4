/*
 * Saying in the log that records are missing.
 *
 * A process that dies with records in its memory cannot say so itself. For a broker or a reviewer
 * the supervisor does. For the supervisor, audit.db has a mark that names it from before its first
 * call until its last record is stored. Whoever finds another's mark records the gap.
 */
#pragma once

#include "auditd/store/audit_log.h"

/* The mark is this row of `origins`, whose serial is the supervisor's origin. No sender has it. */
#define GAP_MARK_ORIGIN 0

typedef struct Handover {
    uint64_t from; /* the supervisor whose mark means no gap, or 0 */
    uint64_t to;   /* the one to mark, or 0 */
} Handover;

/* With a `to`, this also fails unless the log can be carried on. */
bool gap_hand_over(AuditLog *audit_log, Handover handover, Error *error);
/* Commits the mark alone, for a supervisor whose records cannot be signed. */
void gap_mark(AuditLog *audit_log, uint64_t supervisor);
/* `loss` says which of the store's files were lost. */
bool gap_record_loss(AuditLog *audit_log, const char *loss, Error *error);
