/* A journal is its user's to write, so root reads and writes files by it only as that user. */
#pragma once

#include "supervisor/journal/journal.h"

/* Opens the journal_folder() that has this workspace's changes, and becomes its user for good. */
int journal_enter(const char *state_dir, const char *workspace, Error *error);
