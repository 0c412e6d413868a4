/* `postern audit show ID` */
#pragma once

#include "auditd/query/reader.h"

bool show(StoreReader *reader, const AuditOptions *options, Error *error);
