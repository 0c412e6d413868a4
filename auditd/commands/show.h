/* `postern audit show ID` */
#pragma once

#include "auditd/commands/reader.h"

bool show(StoreReader *reader, const AuditOptions *options, Error *error);
