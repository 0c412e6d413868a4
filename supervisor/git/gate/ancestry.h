/*
 * Whether an update is a fast-forward, decided without trusting the sandbox or opening its
 * repository. The sandbox offers the commits between the two ids. A commit counts only under the
 * hash of its own bytes, and those bytes name its parents, so no false history can be offered.
 */
#pragma once

#include "supervisor/git/wire/push.h"

#define ANCESTRY_MAX_COMMITS 1000000
#define ANCESTRY_MAX_COMMIT_BYTES (16 * MIB)

/* Reads what `git cat-file --batch` prints for those commits, each before its parents. */
bool ancestry_is_proven(const RefUpdate *update, int fd);
