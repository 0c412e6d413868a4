/* What past prompts and refusals teach: like ones grouped, judged, and given a rule if one fits. */
#pragma once

#include "auditd/query/reader.h"
#include "auditd/query/suggest/replay.h"
#include "protocol/base/map.h"

typedef enum SuggestionKind {
    KIND_FALSE_ALARM, /* a person approved it, or it could change nothing */
    KIND_UNDECIDED,   /* no rule spoke of it, and no person has */
    KIND_OVERREACH,   /* a hard limit, a deny rule, a review or a person refused it */
    KIND_CONTAINED,   /* it ran with no rule, so "unmatched": "ask" would ask about it */
    KINDS
} SuggestionKind;

/* A call that differs from the others of its suggestion in its paths or words. */
typedef struct Sample {
    char *line;
    Strings exact;
} Sample;

typedef struct Suggestion {
    SuggestionKind kind;
    char *workspace;
    char *why; /* in a few words */
    size_t count;
    Strings rules;    /* as JSON; they allow each sample, and nothing that a person denied */
    const char *note; /* why there are none, or what to know of them; may be NULL */
    bool by_hand;     /* its rules reach too far to be pasted with the others */
    VEC(Sample) samples;

    Strings usual;
    Buf common; /* an object of the short arguments that all its calls share */
    bool has_more, deletion, is_command, has_paths;
} Suggestion;

typedef VEC(Suggestion *) Suggestions;
void suggestions_clear(Suggestions *suggestions);
DEFINE_SCOPED(Suggestions, suggestions_clear)

static inline UNUSED bool judgement_is_contained(const ReplayDecision *judgement) {
    return streq(judgement->decided_by, "contained");
}

/* In order of kind, and then the most frequent first. */
bool suggestions_learn(Suggestions *suggestions, StoreReader *reader, const Query *query,
                       Replay *replay, Error *error);

/* Adds the members of `arguments` that a rule could pin, or those of them that `common` has too. */
void suggestion_put_common(Buf *out, const Json *arguments, const Json *common);
/* Chooses its rules. `denied` has the lines of the calls that a person denied. */
bool suggestion_choose_rules(Suggestion *suggestion, const Strings *denied, Replay *replay,
                             StoreReader *reader, Error *error);
