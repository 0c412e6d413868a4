/* `postern audit show ID` */
#pragma once

#include "auditd/reader.h"

bool show(Reader *reader, const Options *options, Error *error);
