/* The commands `audit key`, `audit checkpoint` and `audit verify`. */
#pragma once

#include "auditd/query/reader.h"

/* Confines the process, to the store or, for a bundle, to nothing. */
bool proof_run(const AuditOptions *options, Error *error);
