/* `postern audit stats`: how calls ended and how long they took. */
#pragma once

#include "auditd/query/reader.h"

bool stats(StoreReader *reader, const AuditOptions *options, Error *error);
