#pragma once

#include "protocol/confine/confine.h"

/*
 * Afterwards nothing can be opened, so the signing key and the right to write are out of reach even
 * on a kernel without Landlock. The environment, which may hold that key, is wiped.
 */
bool query_confine(const ChildStart *start, Error *error);
/* The same, having handed SQLite the databases in start->folder to read. `log_name` is audit.db's
 * name there. A `copy` needs no side files. */
bool query_confine_to_store(const ChildStart *start, const char *log_name, bool copy, Error *error);
/* The same with no store, for a process that has SQLite write a scratch file. */
bool query_confine_to_scratch(Error *error);
