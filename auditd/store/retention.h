/* Removing the oldest records, receipts and attachments, and recording that. */
#pragma once

#include "auditd/store/audit_log.h"

/* A zeroed one removes nothing. */
typedef struct Retention {
    uint64_t keep_ms, max_bytes; /* 0 is no limit */
    size_t unmeasured;           /* bytes written since the files were last measured */
    bool unfinished;             /* the last step left work for another */
} Retention;

/* Sizes the files' journals to suit the limit. */
bool retention_fit_journals(const Retention *retention, AuditLog *audit_log, Database *state,
                            Error *error);
/* The most that one transaction should add. */
size_t retention_batch_bytes(const Retention *retention);
/* Whether enough was written, or left undone, to call for a step. */
bool retention_due(const Retention *retention);
/* One short step, in transactions of its own. Records that fail their check are never removed. */
bool retention_step(Retention *retention, AuditLog *audit_log, Database *state, Error *error);
