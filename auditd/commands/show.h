/* `postern audit show ID` */
#pragma once

#include "auditd/commands/reader.h"

bool show(Reader *reader, const Options *options, Error *error);
