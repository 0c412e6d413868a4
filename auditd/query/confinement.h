#pragma once

#include "protocol/confine/confine.h"

/*
 * Opens the databases in start->folder to read, if there is a folder, and hands them to SQLite.
 * Afterwards nothing can be opened, so the signing key and the right to write are out of reach even
 * on a kernel without Landlock. The environment, which may hold that key, is wiped.
 */
bool query_confine(const ChildStart *start, Error *error);
/* The same with no store, for a process that has SQLite write a scratch file. */
bool query_confine_to_scratch(Error *error);
