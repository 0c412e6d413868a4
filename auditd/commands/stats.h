/* `postern audit stats`: how calls ended and how long they took. */
#pragma once

#include "auditd/commands/reader.h"

bool stats(Reader *reader, const Options *options, Error *error);
