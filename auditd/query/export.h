/* `postern audit export` and `postern audit tail` */
#pragma once

#include "auditd/query/reader.h"

bool export(StoreReader *reader, const AuditOptions *options, Error *error);
/* With --follow it returns once nobody reads its output. */
bool tail(StoreReader *reader, const AuditOptions *options, Error *error);
