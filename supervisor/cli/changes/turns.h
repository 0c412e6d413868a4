/*
 * A turn lasts from one of the user's prompts to the next. A run's are a file of times beside its
 * journal, so a run that is resumed goes on counting, and no writer of changes need know of them.
 * What came before the first prompt counts as part of the first turn.
 */
#pragma once

#include "protocol/base/text.h"

typedef struct TurnLog {
    const char *state_dir, *workspace, *run;
} TurnLog;

bool turn_mark(const TurnLog *log, uint64_t wall_ms, Error *error);
/* The times of a turn, as a Selection takes them. Turns count from 1; 0 becomes the last. */
bool turn_find(const TurnLog *log, size_t *turn, uint64_t *since_ms, uint64_t *until_ms,
               Error *error);
