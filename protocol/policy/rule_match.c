#include "protocol/policy/rule_match.h"

#include "protocol/base/uri.h"
#include "protocol/config/condition.h"
#include "protocol/config/pattern.h"
#include "protocol/json/splice.h"

#include <fnmatch.h>

/* One rule's regexes may take this many steps in a call, and so many more for each byte seen. */
#define REGEX_STEPS 1000000
#define REGEX_STEPS_PER_BYTE 32
#define REGEX_HEAP_KIB (16 * 1024)
/* Shares of RULES_MAX_WORK, in rough proportion to their time. */
#define BYTES_PER_WORK 8
#define WORK_PER_TEST 4
#define WORK_PER_PATH_TEST 32

/* One rule held against one call. */
typedef struct MatchAttempt {
    const Subject *subject;
    bool allow;
    const Condition *condition;
    pcre2_match_context *limits;
    pcre2_match_data *captures;
    size_t steps, position;
    /* For rule_paths(), which judges nothing. */
    void (*want)(void *context, const char *path);
    void *context;
    bool named_wanted;
} MatchAttempt;

static Match match_if(bool holds) {
    return holds ? MATCH_YES : MATCH_NO;
}

static Match match_not(Match match) {
    return (Match)(MATCH_YES - match);
}

/* False once the call's work is spent. */
static bool spend(const Subject *subject, size_t work) {
    return !subject->work || (*subject->work -= (int64_t)work) >= 0;
}

/* ---- Values ---- */

/* PCRE2's own match limit starts afresh at each position, and does not count scanning. */
static int regex_step(pcre2_callout_block *block, void *context) {
    MatchAttempt *trial = context;
    size_t at = block->current_position;
    size_t cost = 1 + MAX(at, trial->position) - MIN(at, trial->position);
    trial->position = at;
    trial->steps -= MIN(cost, trial->steps);
    return trial->steps && spend(trial->subject, 1 + cost / BYTES_PER_WORK) ? 0
                                                                            : PCRE2_ERROR_CALLOUT;
}

static Match regex_test(MatchAttempt *trial, const char *text) {
    if (!trial->limits) {
        trial->limits = must(pcre2_match_context_create(NULL));
        trial->captures = must(pcre2_match_data_create(1, NULL));
        trial->steps = REGEX_STEPS;
        pcre2_set_heap_limit(trial->limits, REGEX_HEAP_KIB);
        pcre2_set_callout(trial->limits, regex_step, trial);
    }
    size_t length = strlen(text);
    trial->steps += REGEX_STEPS_PER_BYTE * (length + 1);
    trial->position = 0;
    int result = pcre2_match(trial->condition->regex, (PCRE2_SPTR)text, length, 0, 0,
                             trial->captures, trial->limits);
    return result >= 0 ? MATCH_YES : result == PCRE2_ERROR_NOMATCH ? MATCH_NO : MATCH_UNSURE;
}

static Match globs_test(const Strings *globs, const char *text) {
    Match match = MATCH_NO;
    VEC_EACH (glob, globs)
        if (fnmatch(*glob, text, 0) == 0) /* ".." can climb back out of what the glob fixed */
            match = MAX(match, strchr(*glob, '/') && path_climbs(text) ? MATCH_UNSURE : MATCH_YES);
    return match;
}

static Match range_test(const Condition *condition, const Json *value) {
    if (!condition->min && !condition->max && !condition->above && !condition->below)
        return MATCH_YES;
    if (value->type != JSON_NUMBER)
        return MATCH_UNSURE;
    return match_if((!condition->min || json_number_compare(value, condition->min) >= 0) &&
                    (!condition->max || json_number_compare(value, condition->max) <= 0) &&
                    (!condition->above || json_number_compare(value, condition->above) > 0) &&
                    (!condition->below || json_number_compare(value, condition->below) < 0));
}

/* ---- Paths ---- */

typedef struct RulePath {
    const char *form[PATH_FORMS];
    char *spelt;
} RulePath;

static void place_clear(RulePath *place) {
    free(place->spelt);
}
DEFINE_SCOPED(RulePath, place_clear)

static bool place_find(RulePath *place, const Subject *subject, const char *path, bool of_rule) {
    if (!subject->resolve || (of_rule && subject->rule_as_spelt)) {
        place->spelt = path_as_spelt(path, subject->workspace, subject->home);
        for (size_t i = 0; i < PATH_FORMS; i++)
            place->form[i] = place->spelt;
        return true;
    }
    const char *const *forms = subject->resolve(subject->context, path);
    for (size_t i = 0; i < PATH_FORMS; i++) {
        if (!forms || forms[i][0] != '/')
            return false;
        place->form[i] = forms[i];
    }
    return true;
}

/* A test holds for a path if it holds for every file that the call may touch, and fails if it fails
 * for every spelling too. Only a write acts on a link itself. */
static Match forms_combine(const Subject *subject, const Match match[PATH_FORMS]) {
    Match min = MIN(match[PATH_KERNEL], match[PATH_LEXICAL]), max = MATCH_NO;
    if (subject->writing)
        min = MIN(min, match[PATH_ENTRY]);
    for (size_t i = 0; i < PATH_FORMS; i++)
        max = MAX(max, match[i]);
    return min == MATCH_YES ? MATCH_YES : MIN(max, MATCH_UNSURE);
}

/* Whether a path is a rule's `named` path or, with `or_below`, lies below it. */
static Match place_test(const Subject *subject, const RulePath *place, const char *named,
                        bool or_below) {
    SCOPED(RulePath) base = {0};
    if (!place_find(&base, subject, named, true))
        return MATCH_UNSURE;
    Match match[PATH_FORMS] = {MATCH_NO};
    for (size_t i = 0; i < PATH_FORMS; i++)
        for (size_t j = 0; j < PATH_FORMS; j++) {
            const char *path = place->form[i], *folder = base.form[j];
            if (or_below ? path_within(path, folder) : streq(path, folder))
                match[i] = MAX(match[i], j == PATH_SPELT ? MATCH_UNSURE : MATCH_YES);
            else if (subject->whole_tree && path_within(folder, path))
                match[i] = MAX(match[i], MATCH_UNSURE);
        }
    return forms_combine(subject, match);
}

static Match under_test(const MatchAttempt *trial, const RulePath *place) {
    Match match = MATCH_NO;
    for (size_t i = 0; i < trial->condition->under.count && match != MATCH_YES; i++) {
        Match one = place_test(trial->subject, place, trial->condition->under.data[i], true);
        match = MAX(match, one);
    }
    return match;
}

static Match form_glob_test(const Subject *subject, const char *glob, const char *path) {
    AUTO_FREE char *anywhere =
        strchr(glob, '/') || streq(glob, ".") ? NULL : xprintf("**/%s", glob);
    const char *folder = glob[0] == '/' ? "/" : subject->workspace;
    if (anywhere) {
        glob = anywhere;
    } else if (starts_with(glob, "~/")) {
        folder = subject->home;
        glob += 2;
    }
    const char *after = path_after(path, folder);
    if (after && glob_matches_path(glob, after, false))
        return MATCH_YES;
    /* Only a deny reaches what is in a folder that matches, or outside the glob's own folder. */
    bool near =
        (after || starts_with(glob, "**/")) && glob_matches_path(glob, after ? after : path, true);
    return near ? MATCH_UNSURE : MATCH_NO;
}

static Match form_globs_test(MatchAttempt *trial, const char *path) {
    Match match = MATCH_NO;
    VEC_EACH (glob, &trial->condition->globs) {
        Match one = form_glob_test(trial->subject, *glob, path);
        match = MAX(match, one);
    }
    return match;
}

static Match form_regex_test(MatchAttempt *trial, const char *path) {
    const char *after = path_after(path, trial->subject->workspace);
    if (!after || !*after || trial->condition->regex_absolute)
        return regex_test(trial, path);
    Match match = regex_test(trial, after);
    /* A deny of "/secret/" means the folder at the top too. */
    if (match == MATCH_NO && regex_test(trial, after - 1) != MATCH_NO)
        return MATCH_UNSURE;
    return match;
}

static Match forms_test(MatchAttempt *trial, const RulePath *place,
                        Match (*test)(MatchAttempt *, const char *)) {
    Match match[PATH_FORMS];
    for (size_t i = 0; i < PATH_FORMS; i++)
        match[i] = i > 0 && streq(place->form[i], place->form[i - 1]) ? match[i - 1]
                                                                      : test(trial, place->form[i]);
    return forms_combine(trial->subject, match);
}

/* ---- One value. `place` is given if it is a path. ---- */

static Match choices_test(const MatchAttempt *trial, const Choices *choices, const Json *value,
                          const RulePath *place) {
    if (!(choices->types & 1U << value->type))
        return MATCH_UNSURE;
    if (!place)
        return match_if(choices_have(choices, value));
    Match match = MATCH_NO;
    VEC_EACH (choice, choices) {
        AUTO_FREE char *named = json_cstring(*choice);
        Match one = named ? place_test(trial->subject, place, named, false) : MATCH_NO;
        match = MAX(match, one);
    }
    return match;
}

static Match match_and(Match a, Match b) {
    return MIN(a, b);
}

/* What tests_run() takes, but for the steps of a regex. */
static size_t tests_work(const Condition *condition, const Json *value, const RulePath *place) {
    if (!place)
        return condition->globs.count * (WORK_PER_TEST + value->len / BYTES_PER_WORK);
    size_t count = condition->globs.count + condition->under.count + condition->equals.count +
                   condition->in.count + condition->not_in.count;
    return count * (WORK_PER_PATH_TEST + strlen(place->form[PATH_KERNEL]));
}

static Match tests_run(MatchAttempt *trial, const Json *value, const char *text,
                       const RulePath *place) {
    const Condition *condition = trial->condition;
    if (!spend(trial->subject, tests_work(condition, value, place)))
        return MATCH_UNSURE;
    Match match = range_test(condition, value);
    if (condition->equals.count)
        match = match_and(match, choices_test(trial, &condition->equals, value, place));
    if (condition->in.count)
        match = match_and(match, choices_test(trial, &condition->in, value, place));
    if (condition->not_in.count)
        match = match_and(match, match_not(choices_test(trial, &condition->not_in, value, place)));
    if (condition->under.count)
        match = match_and(match, place ? under_test(trial, place) : MATCH_UNSURE);
    if (condition->globs.count)
        match = match_and(match, place  ? forms_test(trial, place, form_globs_test)
                                 : text ? globs_test(&condition->globs, text)
                                        : MATCH_UNSURE);
    if (condition->regex)
        match = match_and(match, place  ? forms_test(trial, place, form_regex_test)
                                 : text ? regex_test(trial, text)
                                        : MATCH_UNSURE);
    return match;
}

static void want_choices(const MatchAttempt *trial, const Choices *choices) {
    VEC_EACH (choice, choices) {
        AUTO_FREE char *named = json_cstring(*choice);
        if (named)
            trial->want(trial->context, named);
    }
}

static void want_paths(MatchAttempt *trial, const char *path) {
    trial->want(trial->context, path);
    if (trial->named_wanted)
        return;
    trial->named_wanted = true;
    VEC_EACH (folder, &trial->condition->under)
        trial->want(trial->context, *folder);
    want_choices(trial, &trial->condition->equals);
    want_choices(trial, &trial->condition->in);
    want_choices(trial, &trial->condition->not_in);
}

static Match path_test(MatchAttempt *trial, const Json *value, const char *text, const char *path) {
    SCOPED(RulePath) place = {0};
    if (!spend(trial->subject, WORK_PER_PATH_TEST))
        return MATCH_UNSURE;
    if (trial->want) {
        want_paths(trial, path);
        return MATCH_NO;
    }
    return place_find(&place, trial->subject, path, false) ? tests_run(trial, value, text, &place)
                                                           : MATCH_UNSURE;
}

/* A server may read wiki://%68r or https://EXAMPLE.com:443 as another spelling of what a rule
 * names, so a URI is tested in its normal form too. A rule that lists the call's own spelling, or
 * has escapes itself, still matches. */
static Match text_test(MatchAttempt *trial, const Json *value, const char *text) {
    SCOPED(Buf) normal = {0};
    Match spelt = tests_run(trial, value, text, NULL);
    if (!uri_put_normalized(&normal, str(text)) || str_equal(buf_str(&normal), str(text)))
        return spelt;
    SCOPED(Buf) quoted = {0};
    SCOPED(JsonDoc) doc = {0};
    json_put_string(&quoted, buf_str(&normal));
    const Json *other = json_parse(&doc, buf_str(&quoted), IGNORE_ERROR);
    Match read = other && strlen(buf_text(&normal)) == normal.len
                     ? tests_run(trial, other, buf_text(&normal), NULL)
                     : MATCH_UNSURE;
    const Condition *condition = trial->condition;
    bool names_spelling =
        spelt == MATCH_YES && (condition->equals.count || condition->in.count ||
                               memchr(condition->source->data, '%', condition->source->len));
    return spelt == read || names_spelling ? spelt : MATCH_UNSURE;
}

static Match value_test(MatchAttempt *trial, const Json *value) {
    const Subject *subject = trial->subject;
    bool is_path = trial->condition->under.count || path_args_has(subject->path_args, value);
    if (trial->want && !is_path)
        return MATCH_NO;
    if (!spend(subject, WORK_PER_TEST + value->len / BYTES_PER_WORK))
        return MATCH_UNSURE;
    AUTO_FREE char *text = json_cstring(value);
    if (is_path && text && !is_web_address(text)) {
        AUTO_FREE char *other = path_from_cwd(subject->cwd, text);
        Match match = path_test(trial, value, text, text);
        return !other || path_test(trial, value, text, other) == match ? match : MATCH_UNSURE;
    }
    if (trial->want)
        return MATCH_NO;
    if (value->type != JSON_STRING)
        return tests_run(trial, value, NULL, NULL);
    return text ? text_test(trial, value, text) : MATCH_UNSURE;
}

/* ---- All the values under one name: an allow needs every one, and a deny needs any. ---- */

static Match absent_test(const MatchAttempt *trial) {
    return trial->condition->not_in.count ? MATCH_UNSURE : MATCH_NO;
}

/* Adds one more value's match, and says whether the rest could still change the answer. */
static bool gather(const MatchAttempt *trial, Match *all, Match one) {
    *all = trial->allow ? MIN(*all, one) : MAX(*all, one);
    return trial->want || *all == match_if(trial->allow);
}

/* `dotted` is what is left of the condition's key, or NULL once `value` is that argument. */
static Match values_test(MatchAttempt *trial, const Json *value, const char *dotted) {
    Match all = match_if(trial->allow);
    size_t count = value ? value->count : 0;
    if (!spend(trial->subject, 1 + count))
        return MATCH_UNSURE;
    if (json_is(value, JSON_ARRAY)) {
        JSON_EACH (item, value)
            if (!gather(trial, &all, values_test(trial, item, dotted)))
                break;
        return count ? all : absent_test(trial);
    }
    if (!dotted)
        return value_test(trial, value);
    if (value && value->type != JSON_OBJECT)
        return MATCH_UNSURE;

    bool found = false;
    JSON_EACH_MEMBER (key, member, value) {
        if (key->escaped && !spend(trial->subject, key->len / BYTES_PER_WORK))
            return MATCH_UNSURE;
        const char *rest;
        KeyMatch match = key_match(key, dotted, &rest);
        if (match == KEY_DIFFERS)
            continue;
        found = true;
        if (!gather(trial, &all,
                    match == KEY_SAME ? values_test(trial, member, rest) : MATCH_UNSURE))
            break;
    }
    return found ? all : absent_test(trial);
}

Match rule_match(const Rule *rule, const Subject *subject) {
    MatchAttempt trial = {.subject = subject, .allow = rule->effect == EFFECT_ALLOW};
    Match match = MATCH_YES;
    for (size_t i = 0; i < rule->conditions.count && match != MATCH_NO; i++) {
        trial.condition = rule->conditions.data[i];
        match = match_and(match, values_test(&trial, subject->arguments, trial.condition->key));
        if (trial.allow && match == MATCH_UNSURE)
            match = MATCH_NO;
    }
    pcre2_match_context_free(trial.limits);
    pcre2_match_data_free(trial.captures);
    return match;
}

void rule_paths(const Rule *rule, const Subject *subject, void (*want)(void *, const char *path),
                void *context) {
    VEC_EACH (condition, &rule->conditions) {
        MatchAttempt trial = {
            .subject = subject, .condition = *condition, .want = want, .context = context};
        if ((*condition)->under.count || subject->path_args->count)
            values_test(&trial, subject->arguments, (*condition)->key);
    }
}

bool rule_names_written(const Rule *rule, const char *workspace, const char *home,
                        const char *path) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    buf_putc(&text, '{');
    json_add_text(&text, "path", path);
    buf_putc(&text, '}');
    const Json *arguments = json_parse(&doc, buf_str(&text), IGNORE_ERROR);
    if (!arguments)
        return true;
    PathArg argument = {.value = json_get(arguments, "path")};
    return rule_match(rule, &(Subject){arguments, &(PathArgs){.data = &argument, .count = 1},
                                       workspace, home, .writing = true}) != MATCH_NO;
}

bool rule_matches_run_command(const Rule *rule, const WorkspaceContext *ctx, const char *command,
                              const char *cwd) {
    if (!rule_covers(rule, COMMAND_SERVER, COMMAND_TOOL))
        return false;
    bool server_named =
        !json_get(rule->text.nodes.data, "server") || streq(rule->server, COMMAND_SERVER);
    if (rule->effect == EFFECT_ALLOW && !(server_named && rule_names_tool(rule)))
        return false;
    SCOPED(Buf) text = {0};
    buf_putc(&text, '{');
    json_add_text(&text, "command", command);
    json_add_text(&text, "cwd", cwd);
    buf_putc(&text, '}');
    SCOPED(JsonDoc) doc = {0};
    Error error;
    const Json *arguments = json_parse(&doc, buf_str(&text), &error);
    if (!arguments)
        return rule->effect != EFFECT_ALLOW;
    PathArg folder = {.value = json_get(arguments, "cwd")};
    Subject subject = {.arguments = arguments,
                       .path_args = &(PathArgs){.data = &folder, .count = 1},
                       .workspace = ctx->workspace,
                       .home = ctx->home};
    return rule_match(rule, &subject) != MATCH_NO;
}

bool rule_refuses_job_write(const Rule *rule, const WorkspaceContext *ctx, Str input) {
    if (rule->effect == EFFECT_ALLOW || rule->access || !rule_names_tool(rule) ||
        !rule_covers(rule, COMMAND_SERVER, JOB_TOOL))
        return false;
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    buf_puts(&text, "{\"action\":\"write\"");
    json_add_string(&text, "input", input);
    buf_putc(&text, '}');
    Subject subject = {.arguments = json_parse(&doc, buf_str(&text), IGNORE_ERROR),
                       .path_args = &(PathArgs){0},
                       .workspace = ctx->workspace,
                       .home = ctx->home};
    return !subject.arguments || rule_match(rule, &subject) != MATCH_NO;
}
