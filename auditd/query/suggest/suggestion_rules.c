/* Choosing a suggestion's rules. Each choice is tried by a replay before it is offered. */
#include "auditd/db/record.h"
#include "auditd/query/suggest/suggestion.h"
#include "protocol/json/splice.h"
#include "protocol/redact/redact.h"

#define MAX_PINNED 8
#define MAX_PINNED_BYTES 80
#define MAX_RULE_BYTES (2 * KIB)

typedef struct RuleTrial {
    Suggestion *suggestion;
    const Strings *denied;
    Replay *replay;
    StoreReader *reader;
} RuleTrial;

void suggestion_put_common(Buf *out, const Json *arguments, const Json *common) {
    SCOPED(Buf) scratch = {0};
    size_t count = 0;
    buf_putc(out, '{');
    JSON_EACH_MEMBER (key, value, arguments) {
        const Json *before = json_get_str(common, json_string(key, &scratch));
        if (value->type >= JSON_ARRAY || key->len + value->len > MAX_PINNED_BYTES ||
            memmem(value->data, value->len, REDACTED, strlen(REDACTED)) ||
            (common && !(before && json_equal(before, value))) || ++count > MAX_PINNED)
            continue;
        json_add_spliced(out, json_raw(key));
        buf_printf(out, ":%.*s", STR_FORMAT(json_raw(value)));
    }
    buf_putc(out, '}');
}

/* `rule` has no args, and gets those of the object `pinned`. */
static void add_pinned(Strings *rules, const char *rule, const Buf *pinned) {
    AUTO_FREE char *text = xprintf("%.*s,\"args\":%s}", (int)strlen(rule) - 1, rule, pinned->data);
    strings_add_once(rules, pinned->len > strlen("{}") ? text : rule);
}

static bool pins_arguments(const Suggestion *suggestion) {
    return !suggestion->is_command && !suggestion->has_paths;
}

static void add_usual(const Suggestion *suggestion, Strings *rules) {
    VEC_EACH (rule, &suggestion->usual)
        if (pins_arguments(suggestion))
            add_pinned(rules, *rule, &suggestion->common);
        else
            strings_add_once(rules, *rule);
}

static void add_exact(const Suggestion *suggestion, Strings *rules) {
    VEC_EACH (sample, &suggestion->samples) {
        SCOPED(JsonDoc) doc = {0};
        SCOPED(Buf) pinned = {0};
        const Json *call = record_parse(&doc, str(sample->line), IGNORE_ERROR);
        suggestion_put_common(
            &pinned, pins_arguments(suggestion) ? json_get(call, "tool_args") : NULL, NULL);
        VEC_EACH (rule, &sample->exact)
            add_pinned(rules, *rule, &pinned);
    }
}

/* One path is no reason to open its folder, nor are a few to open the whole workspace. */
static bool usual_is_too_wide(const Suggestion *suggestion) {
    if (suggestion->deletion || !suggestion->has_paths || suggestion->usual.count == 0)
        return suggestion->deletion;
    return !suggestion->has_more &&
           (suggestion->samples.count == 1 || strstr(suggestion->usual.data[0], "\".\""));
}

static bool judge(const RuleTrial *trial, const char *line, ReplayDecision *judgement,
                  Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Json *call = record_parse(&doc, str(line), error);
    return call && replay_judge(trial->replay, trial->reader, call, false, judgement, error);
}

static const char *why_no_rule_helps(const ReplayDecision *judgement) {
    if (streq(judgement->decided_by, "review"))
        return "In mode auto the review decides before any allow rule.";
    if (streq(judgement->decided_by, "unmatched") || judgement_is_contained(judgement))
        return "No allow rule can cover it as it is written.";
    return judgement->outcome == OUTCOME_ASK ? "An ask rule comes first: change that rule."
                                             : "The config denies it now.";
}

/* Sets the note, unless the rules allow each sample and nothing that a person denied. */
static bool object_to(const RuleTrial *trial, const Strings *rules, Error *error) {
    Suggestion *suggestion = trial->suggestion;
    VEC_EACH (rule, rules)
        if (strstr(*rule, REDACTED) || strlen(*rule) > MAX_RULE_BYTES)
            suggestion->note = "A rule for it would be too long, or hold a secret.";
    VEC_EACH (sample, &suggestion->samples) {
        SCOPED(ReplayDecision) judgement = {0};
        if (!judge(trial, sample->line, &judgement, error))
            return false;
        if ((judgement.outcome != OUTCOME_ALLOW && judgement.outcome != OUTCOME_REVIEW) ||
            judgement_is_contained(&judgement))
            suggestion->note = why_no_rule_helps(&judgement);
    }
    for (size_t i = 0; !suggestion->note && i < trial->denied->count; i++) {
        SCOPED(ReplayDecision) judgement = {0};
        if (!judge(trial, trial->denied->data[i], &judgement, error))
            return false;
        if (judgement.outcome == OUTCOME_ALLOW && strstr(judgement.rule, "suggested"))
            suggestion->note = "Any rule for it would also allow a call that a person denied.";
    }
    return true;
}

static bool try_rules(const RuleTrial *trial, void (*add)(const Suggestion *, Strings *),
                      Error *error) {
    Suggestion *suggestion = trial->suggestion;
    SCOPED(Strings) rules = {0};
    add(suggestion, &rules);
    suggestion->note = NULL;
    replay_add_rules(trial->replay, suggestion->workspace, strings_list(&rules));
    bool done = object_to(trial, &rules, error);
    replay_drop_rules(trial->replay);
    if (!suggestion->note)
        strings_add_all(&suggestion->rules, strings_list(&rules));
    return done;
}

bool suggestion_choose_rules(Suggestion *suggestion, const Strings *denied, Replay *replay,
                             StoreReader *reader, Error *error) {
    const RuleTrial trial = {suggestion, denied, replay, reader};
    /* One command is no reason to allow others, unless its words cannot stand in a rule. */
    bool exact_first =
        suggestion->is_command && suggestion->samples.count == 1 && !suggestion->deletion;
    if (exact_first && !try_rules(&trial, add_exact, error))
        return false;
    if (!suggestion->rules.count && !usual_is_too_wide(suggestion) &&
        !try_rules(&trial, add_usual, error))
        return false;
    if (suggestion->rules.count)
        return true;
    if (!try_rules(&trial, add_exact, error))
        return false;
    if (!suggestion->note && suggestion->has_more)
        suggestion->note = "These rules cover only the first of its calls.";
    suggestion->by_hand = suggestion->rules.count && suggestion->is_command && suggestion->deletion;
    if (suggestion->by_hand)
        suggestion->note =
            "More words may follow a rule's, so this would let other files be deleted "
            "too. It is left out of the block to paste.";
    return true;
}
