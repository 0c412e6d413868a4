#include "auditd/query/suggest/suggestion.h"

#include "auditd/db/record.h"

#define MAX_SAMPLES 16

typedef enum PastAnswer {
    ANSWER_NONE,
    ANSWER_YES,
    ANSWER_NO,
} PastAnswer;

/* One request for approval. An agent that retries meanwhile meets the same one. */
typedef struct Prompt {
    PastAnswer answer;
    bool counted;
} Prompt;

typedef struct Study {
    Suggestions *suggestions;
    StoreReader *reader;
    Replay *replay;
    Map prompts, by_key;
    Map denials_seen;
    Strings denied;
    JsonDoc doc;
} Study;

void suggestions_clear(Suggestions *suggestions) {
    VEC_EACH (each, suggestions) {
        Suggestion *suggestion = *each;
        VEC_EACH (sample, &suggestion->samples) {
            free(sample->line);
            strings_clear(&sample->exact);
        }
        vec_clear(&suggestion->samples);
        strings_clear(&suggestion->rules);
        strings_clear(&suggestion->usual);
        buf_clear(&suggestion->common);
        free(suggestion->workspace);
        free(suggestion->why);
        free(suggestion);
    }
    vec_clear(suggestions);
}

static void put_members(Buf *key, const Json *record, List names) {
    LIST_EACH (name, names)
        buf_printf(key, "%.*s\n", STR_FORMAT(json_raw(json_get(record, name))));
}

static Prompt *prompt_of(Study *study, const Json *record, const Json *id) {
    SCOPED(Buf) key = {0};
    put_members(&key, record, LIST("workspace", "tool_name"));
    buf_put(&key, json_raw(id));
    if (!map_get(&study->prompts, buf_str(&key)))
        map_put(&study->prompts, buf_str(&key), NEW(Prompt));
    return map_get(&study->prompts, buf_str(&key));
}

static bool note_answer(void *context, Str line, Error *error) {
    Study *study = context;
    const Json *record = record_parse(&study->doc, line, error);
    const Json *choice = json_get(record, "choice");
    if (choice)
        prompt_of(study, record, json_get(record, "approval"))->answer =
            json_string_is(choice, "deny") ? ANSWER_NO : ANSWER_YES;
    return record;
}

static void note_denial(Study *study, const Json *call) {
    SCOPED(Buf) key = {0};
    put_members(&key, call, LIST("workspace", "server", "tool_name", "tool_args"));
    if (!map_put(&study->denials_seen, buf_str(&key), study))
        strings_add_owned(&study->denied, str_dup(json_raw(call)));
}

static SuggestionKind kind_of(const ReplayDecision *then, const ReplayDecision *now,
                              PastAnswer answer, Buf *why) {
    if (judgement_is_contained(then)) {
        buf_puts(why, "it ran contained, with no rule");
        return KIND_CONTAINED;
    }
    if (answer != ANSWER_NONE) {
        buf_printf(why, "a person %s it (%s)", answer == ANSWER_YES ? "approved" : "denied",
                   then->rule);
        return answer == ANSWER_YES ? KIND_FALSE_ALARM : KIND_OVERREACH;
    }
    if (then->outcome == OUTCOME_ASK) {
        buf_printf(why, "nobody answered (%s)", then->rule);
        return KIND_UNDECIDED;
    }
    if (!streq(then->decided_by, "unmatched")) {
        buf_printf(why, "denied by %s (%s)",
                   streq(then->decided_by, "hard_limit") ? "a hard limit" : then->decided_by,
                   then->rule);
        return KIND_OVERREACH;
    }
    buf_printf(why, "%s (%s)", now->harmless ? "it only reads" : "no rule allows it", then->rule);
    return now->harmless ? KIND_FALSE_ALARM : KIND_UNDECIDED;
}

static bool same_rules(const Strings *a, const Strings *b) {
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!streq(a->data[i], b->data[i]))
            return false;
    return a->count == b->count;
}

static void add_sample(Suggestion *suggestion, const Json *call, const ReplayDecision *now) {
    SCOPED(JsonDoc) doc = {0};
    Buf common = {0};
    suggestion_put_common(&common, json_get(call, "tool_args"),
                          json_parse(&doc, buf_str(&suggestion->common), IGNORE_ERROR));
    buf_clear(&suggestion->common);
    suggestion->common = common;
    suggestion->count++;
    /* Without paths or words, only its arguments tell one call from another. */
    AUTO_FREE char *arguments = str_dup(json_raw(json_get(call, "tool_args")));
    bool by_rules = now->exact.count && (now->is_command || now->has_paths);
    VEC_EACH (sample, &suggestion->samples)
        if (by_rules ? same_rules(&sample->exact, &now->exact) : !!strstr(sample->line, arguments))
            return;
    suggestion->has_more = suggestion->samples.count == MAX_SAMPLES;
    if (!suggestion->has_more)
        strings_add_all(&vec_push(&suggestion->samples, (Sample){str_dup(json_raw(call))})->exact,
                        strings_list(&now->exact));
}

static void add_call(Study *study, const Json *call, const ReplayDecision *then,
                     const ReplayDecision *now, PastAnswer answer) {
    SCOPED(Buf) why = {0};
    SCOPED(Buf) key = {0};
    SuggestionKind kind = kind_of(then, now, answer, &why);
    const bool is_settled =
        now->outcome == OUTCOME_ALLOW && !(kind == KIND_CONTAINED && judgement_is_contained(now));
    put_members(&key, call, LIST("workspace", "server", "tool_name"));
    buf_printf(&key, "%d %d %s", now->deletion, is_settled, buf_text(&why));
    VEC_EACH (rule, &now->usual)
        buf_puts(&key, *rule);
    Suggestion *suggestion = map_get(&study->by_key, buf_str(&key));
    if (!suggestion) {
        suggestion = *vec_push(study->suggestions, NEW(Suggestion));
        *suggestion = (Suggestion){.kind = kind,
                                   .workspace = json_cstring(json_get(call, "workspace")),
                                   .why = buf_take(&why),
                                   .deletion = now->deletion,
                                   .is_command = now->is_command,
                                   .has_paths = now->has_paths};
        if (is_settled)
            suggestion->note = "The config allows it now.";
        strings_add_all(&suggestion->usual, strings_list(&now->usual));
        map_put(&study->by_key, buf_str(&key), suggestion);
    }
    add_sample(suggestion, call, now);
}

static bool note_call(void *context, Str line, Error *error) {
    Study *study = context;
    SCOPED(ReplayDecision) then = {0};
    SCOPED(ReplayDecision) now = {0};
    const Json *call = record_parse(&study->doc, line, error);
    if (!call || !judgement_recorded(&then, call) ||
        (then.outcome == OUTCOME_ALLOW && !judgement_is_contained(&then)))
        return call;
    const Json *check = json_get(call, "permission_check"), *id = json_get(check, "approval");
    Prompt own = {0}, *prompt = id ? prompt_of(study, call, id) : &own;
    if (streq(then.decided_by, "person") && prompt->answer == ANSWER_NONE)
        prompt->answer = json_is_true(json_get(check, "data_allowed")) ? ANSWER_YES : ANSWER_NO;
    if (prompt->answer == ANSWER_NO)
        note_denial(study, call);
    if (prompt->counted)
        return true;
    prompt->counted = true;
    if (!replay_judge(study->replay, study->reader, call, true, &now, error))
        return false;
    add_call(study, call, &then, &now, prompt->answer);
    return true;
}

static int compare_suggestions(const void *left, const void *right) {
    const Suggestion *a = *(Suggestion *const *)left, *b = *(Suggestion *const *)right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strverscmp(a->samples.data[0].line, b->samples.data[0].line); /* by seq */
}

bool suggestions_learn(Suggestions *suggestions, StoreReader *reader, const Query *query,
                       Replay *replay, Error *error) {
    Study study = {suggestions, reader, replay};
    Query answers = {.has_since = query->has_since, .since = query->since}, calls = *query;
    answers.wanted[FIELD_EVENT] = "approval";
    calls.wanted[FIELD_EVENT] = "call";
    bool done = reader_each(reader, &answers, note_answer, &study, error) &&
                reader_each(reader, &calls, note_call, &study, error);
    VEC_EACH (suggestion, suggestions)
        if (done && (*suggestion)->kind != KIND_OVERREACH && !(*suggestion)->note)
            done = suggestion_choose_rules(*suggestion, &study.denied, replay, reader, error);
    if (suggestions->count)
        qsort(suggestions->data, suggestions->count, sizeof(Suggestion *), compare_suggestions);
    map_free_values(&study.prompts);
    map_clear(&study.by_key);
    map_clear(&study.denials_seen);
    strings_clear(&study.denied);
    json_doc_clear(&study.doc);
    return done;
}
