/* `postern console --from`: feeds and bundles in place of the store. */
#pragma once

#include "protocol/ipc/message.h"

/* Adds `--NAME=FILE` for each file. */
void console_feeds_add(Strings *arguments, const char *name, const Strings *files);
/* Has postern-query make a copy that has the tables of audit.db, and puts that in `start`. `files`
 * gets paths from which the console's jobs can read the same again. */
bool console_feeds_open(List given, Strings *files, Message_console_start *start, Error *error);
