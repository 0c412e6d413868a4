/*
 * Carries out an UndoPlan, all or nothing.
 *
 * An undo is journaled like any other call, and a file in the journal names it until it is whole.
 * So one that fails, or is killed, is rolled back by undoing it in turn.
 */
#pragma once

#include "supervisor/journal/undo/plan.h"
#include "supervisor/journal/writer.h"

typedef struct Undo {
    int folder; /* of journal_folder() */
    JournalSettings settings;
    const char *id; /* its call and its run */
} Undo;

/* Keeps other undos out of the workspace, until the descriptor is closed everywhere. It waits. */
int undo_lock(const Journal *journal, Error *error);
/* The id of an undo that was cut short, or NULL. Under the lock. */
char *undo_unfinished(const Journal *journal);

/* With `force` the steps with a conflict are taken too; without, they are passed over. After a
 * failure the undo may be unfinished. Both set the umask to 0. */
bool undo_apply(const Undo *undo, Journal *journal, const UndoPlan *plan, bool force, Error *error);
/* For the unfinished undo. What has been edited since is left alone, and added to `left`. */
bool undo_roll_back(const Undo *undo, Strings *left, Error *error);
