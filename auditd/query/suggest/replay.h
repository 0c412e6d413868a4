/*
 * Deciding a recorded call again, under another config, with the code that decided it then.
 *
 * The workspace is out of reach and may have changed, so what rested on it is taken from the
 * record: hard limits, where a path led, whether a command was harmless, a review's verdict, and
 * whether a grant held.
 */
#pragma once

#include "auditd/query/reader.h"
#include "protocol/json/json.h"

typedef enum ReplayOutcome {
    OUTCOME_DENY,
    OUTCOME_ASK,
    OUTCOME_ALLOW,
    OUTCOME_REVIEW, /* a model would be asked, which it was not then */
    OUTCOMES
} ReplayOutcome;
const char *outcome_word(ReplayOutcome outcome);

typedef struct ReplayDecision {
    ReplayOutcome outcome;
    char *decided_by, *rule;
    bool deletion, harmless;
    /* If asked for: the JSON of rules that would allow it, and of those that would allow only the
     * same paths or words. Either may be empty. */
    Strings usual, exact;
    bool is_command, has_paths;
} ReplayDecision;
void judgement_clear(ReplayDecision *judgement);
DEFINE_SCOPED(ReplayDecision, judgement_clear)

/* What was decided then. False for a call that ended before the permission order saw it. */
bool judgement_recorded(ReplayDecision *judgement, const Json *call);

typedef struct Replay Replay;

/* Reads the config and the accounts, so it comes before confinement. */
Replay *replay_new(const char *config_path, bool optional, Error *error);
void replay_free(Replay *replay);
DEFINE_AUTO(Replay, replay_free)
/* From now on these rules follow the config's own in that workspace. */
void replay_add_rules(Replay *replay, const char *workspace, List rules);
void replay_drop_rules(Replay *replay);
/* For a call that judgement_recorded() accepts. `judgement` starts zeroed. */
bool replay_judge(Replay *replay, StoreReader *reader, const Json *call, bool propose,
                  ReplayDecision *judgement, Error *error);
