/*
 * The log. Children write to a pipe, so that none of them holds the user's terminal or can fill
 * the disk; the supervisor copies it to its own stderr.
 */
#pragma once

#include "protocol/base/base.h"

/* Returns the children's end. With a `path`, stderr becomes that file, and is moved to PATH.1
 * whenever it has grown past its bound. */
int logfile_open(const char *path, Error *error);
/* Copies what is left in the pipe. */
void logfile_drain(void);
