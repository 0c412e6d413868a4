/* audit.db: records and receipts, which only retention removes, and which calls are open. */
#pragma once

#include "auditd/db/record.h"
#include "auditd/db/schema.h"
#include "auditd/proof/log_signer.h"
#include "auditd/search/index.h"
#include "auditd/store/counts.h"

typedef struct AuditLog {
    Database *database;
    LogSigner log_signer;
    Indexer indexer;
    bool is_tidy; /* audit_log_leftovers were dropped, as far as they can be */
    enum {
        OPEN_CALLS_UNKNOWN,
        OPEN_CALLS_NONE, /* so the end of a read-only call need not look for its begin */
        OPEN_CALLS_SOME,
        OPEN_CALLS_PERHAPS, /* until the transaction ends */
    } open_calls;
    Counts counts;
    Buf line;
    Buf policy;            /* an object with what the last `config` record called it, or empty */
    bool heartbeat_is_due; /* the policy or the collectors have changed since the last */
} AuditLog;

bool audit_log_open(AuditLog *audit_log, Error *error);
void audit_log_close(AuditLog *audit_log);
/* A `call.begin` opens a call for this origin, and a `call` closes it. */
bool audit_log_append(AuditLog *audit_log, uint64_t origin, const Record *record, Error *error);
/* Ends `fields`, and appends them as a record of auditd's own. */
bool audit_log_append_own(AuditLog *audit_log, const char *event, Buf *fields, Error *error);
/* The same, in a transaction of its own. See log_signer_sign() for `keep`. */
bool audit_log_commit_own(AuditLog *audit_log, const char *event, Buf *fields, bool keep,
                          Error *error);
/* Takes the policy that a `config` record names, if it names one. */
void audit_log_note_policy(AuditLog *audit_log, Str record);
/* Deletes what belongs to the records up to the log signer's cut, and gives the space back. */
bool audit_log_remove_pruned(AuditLog *audit_log, Error *error);
/* One step for an index that is behind, in a transaction of its own. */
bool audit_log_catch_up(AuditLog *audit_log, Error *error);
/* Signs what was appended, and puts both on disk. See log_signer_sign() for `keep`. */
bool audit_log_commit(AuditLog *audit_log, bool keep, Error *error);
void audit_log_rollback(AuditLog *audit_log);
