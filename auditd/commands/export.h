/* `postern audit export` and `postern audit tail` */
#pragma once

#include "auditd/commands/reader.h"

bool export(Reader *reader, const Options *options, Error *error);
/* With --follow it returns once nobody reads its output. */
bool tail(Reader *reader, const Options *options, Error *error);
