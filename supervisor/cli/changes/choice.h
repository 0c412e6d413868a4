/* Which changes a person means: `[ID] [--turn N] [-- PATH...]`, for `changes`, `diff` and `undo`.
 */
#pragma once

#include "supervisor/cli/options.h"
#include "supervisor/journal/net.h"

typedef struct ChosenChanges {
    char *state_dir, *workspace;
    Journal *journal;
    Selection selection; /* with neither a run nor a call if the workspace has no changes at all */
    Strings paths;
    char *title; /* such as "turn 2 of run ID" */
    NetChanges changes;
} ChosenChanges;

/* Without --workspace, it is the nearest folder from here upwards that has a journal. Exits on
 * wrong usage. */
bool changes_choose(ChosenChanges *chosen, const Options *options, Error *error);
/* Its two halves. */
bool changes_open(ChosenChanges *chosen, const Options *options, Error *error);
/* This one leaves `changes` empty. */
bool changes_select(ChosenChanges *chosen, const Options *options, Error *error);
/* Fills `changes`, once a run is selected. */
void changes_list(ChosenChanges *chosen);
/* Those of one run, from this time on. A run that changed nothing is no failure. */
bool changes_choose_run(ChosenChanges *chosen, const Options *options, uint64_t since_ms,
                        Error *error);
void chosen_changes_clear(ChosenChanges *chosen);
DEFINE_SCOPED(ChosenChanges, chosen_changes_clear)
