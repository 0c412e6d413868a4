/* Whether a log is whole. Both stream, need no secret, and fail with what is wrong and where. */
#pragma once

#include "auditd/db/database.h"
#include "auditd/query/checker.h"

/* The records of one moment, with their receipts and all that searches rely on. */
bool verify_store(Database *audit_log, const Trust *trust, Verdict *verdict, Error *error);
/* `fd` is read to its end. */
bool verify_bundle(int fd, const Trust *trust, Verdict *verdict, Error *error);
