/* `postern run --ci`: a state folder for one job, and the evidence that it leaves. */
#pragma once

#include "supervisor/cli/options.h"
#include "supervisor/cli/run/tally.h"

typedef struct CiJob {
    char *state_dir;
    char *bundle, *summary; /* absolute, in real folders */
    int step_summary;       /* GitHub's, or -1 */
    char *key, *problem;    /* the log's public key, or why there is no bundle */
} CiJob;

/* Checks the key and the places for the evidence, and makes the state folder. */
bool job_open(CiJob *job, const Options *options, const char *workspace, Error *error);
/* Stops the job's supervisor, and writes the bundle. `options` names the job's state folder. */
bool job_save_bundle(CiJob *job, const Options *options, Error *error);
/* `outcome` says how the agent ended. */
bool job_save_summary(const CiJob *job, const Options *options, const char *outcome,
                      const RunTally *tally, Error *error);
/* Removes the state folder, unless it holds the only copy of the log. */
void job_close(CiJob *job);

/* So that no agent works for a verdict that cannot be reached. */
bool tally_is_possible(const Options *options, Error *error);
/* Counts the records of options->run from the time `since` on or, in CI, all. */
bool tally_run(RunTally *tally, const Options *options, uint64_t since, Error *error);
