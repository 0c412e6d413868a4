#include "auditd/query/suggest/replay.h"

#include "auditd/db/record.h"
#include "auditd/query/suggest/setting.h"
#include "protocol/ipc/command_input.h"
#include "protocol/json/splice.h"
#include "protocol/policy/containment.h"
#include "protocol/policy/policy_eval.h"
#include "protocol/shell/findings.h"
#include "protocol/shell/resolve.h"

struct Replay {
    ReplaySettings settings;
};

/* One call, and what was decided about it then. */
typedef struct ReplayCase {
    const Setting *setting;
    const Json *call;
    const ReplayDecision *then;
    bool propose;
} ReplayCase;

const char *outcome_word(ReplayOutcome outcome) {
    return (const char *[]){"deny", "ask", "allow", "review"}[outcome];
}

void judgement_clear(ReplayDecision *judgement) {
    free(judgement->decided_by);
    free(judgement->rule);
    strings_clear(&judgement->usual);
    strings_clear(&judgement->exact);
    *judgement = (ReplayDecision){0};
}

static void decide(ReplayDecision *judgement, Effect effect, const char *decided_by,
                   const char *rule) {
    judgement->outcome = effect == EFFECT_ALLOW ? OUTCOME_ALLOW
                         : effect == EFFECT_ASK ? OUTCOME_ASK
                                                : OUTCOME_DENY;
    judgement->decided_by = xstrdup(decided_by);
    judgement->rule = xstrdup(rule);
}

bool judgement_recorded(ReplayDecision *judgement, const Json *call) {
    const Json *check = json_get(call, "permission_check");
    const Json *effect = json_get(call, "side_effect");
    bool own = json_string_is(json_get(call, "server"), COMMAND_SERVER);
    judgement->is_command = own && json_string_is(json_get(call, "tool_name"), COMMAND_TOOL);
    if (!json_get(check, "rule") || !json_get(call, "tool_hash") || (own && !judgement->is_command))
        return false;
    judgement->decided_by = record_text(check, "decided_by");
    judgement->rule = record_text(check, "rule");
    judgement->harmless =
        json_string_is(json_get(effect, "type"), "none") && !json_get(effect, "intended");
    bool asked = streq(judgement->decided_by, "person") || json_get(check, "approval");
    judgement->outcome = OUTCOME_ASK;
    if (!asked && json_is_true(json_get(check, "data_allowed")))
        judgement->outcome = OUTCOME_ALLOW;
    else if (!asked && json_string_is(json_get(json_get(call, "result"), "status"), "denied"))
        judgement->outcome = OUTCOME_DENY;
    return true;
}

Replay *replay_new(const char *config_path, bool optional, Error *error) {
    AUTO(Replay) *replay = NEW(Replay);
    resolve_without_files();
    return replay_settings_load(&replay->settings, config_path, optional, error) ? steal(&replay)
                                                                                 : NULL;
}

void replay_free(Replay *replay) {
    if (replay)
        settings_clear(&replay->settings);
    free(replay);
}

void replay_add_rules(Replay *replay, const char *workspace, List rules) {
    settings_add_rules(&replay->settings, workspace, rules);
}

void replay_drop_rules(Replay *replay) {
    settings_drop_rules(&replay->settings);
}

static bool was_granted(ReplayCase c) {
    return streq(c.then->decided_by, "grant");
}

/* The targets of a call with one path say where that path led. */
static void find_forms(ReplayCase c, const ToolCall *call, Strings *forms) {
    SCOPED(PolicyEval) eval;
    policy_eval_init(&eval, c.setting->policy, call, NULL);
    const char *only = eval.path_args.count == 1 ? eval.path_args.data[0].text : NULL;
    const Json *led = json_first(json_get(json_get(c.call, "side_effect"), "target"), JSON_ARRAY);
    AUTO_FREE char *real = json_cstring(led);
    VEC_EACH (path, &eval.paths) {
        resolve_argument(&c.setting->ctx, *path, forms);
        for (size_t i = 0; only && real && streq(*path, only) && i <= PATH_LEXICAL; i++) {
            char **form = &forms->data[forms->count - PATH_FORMS + i];
            free(*form);
            *form = xstrdup(real);
        }
    }
}

static void add_unless_null(Strings *rules, char *rule) {
    if (rule)
        strings_add_owned(rules, rule);
}

static void propose_for_tool(ReplayCase c, const ToolCall *call, const Facts *facts,
                             ReplayDecision *judgement) {
    SCOPED(PolicyEval) eval;
    policy_eval_init(&eval, c.setting->policy, call, facts);
    judgement->has_paths = eval.path_args.count > 0;
    add_unless_null(&judgement->usual, propose_narrow_rule(&eval));
    eval.exact = true;
    add_unless_null(&judgement->exact, propose_narrow_rule(&eval));
}

static void judge_tool(ReplayCase c, ReplayDecision *judgement) {
    AUTO_FREE char *name = record_text(c.call, "server"), *tool = record_text(c.call, "tool_name");
    const Config *config = c.setting->config;
    const ServerConfig *server = config_server(config, name);
    /* A file with rules alone is held against the servers that there were. */
    const ServerConfig plain = {.name = name, .sandbox.enabled = true};
    if (!server && config->servers.count == 0)
        server = &plain;
    if (!server || server_exposure(server, tool) == EXPOSURE_HIDDEN) {
        decide(judgement, EFFECT_DENY, "visibility", "the config does not offer this tool");
        return;
    }
    List anywhere = LIST(c.setting->ctx.workspace, "/");
    const ToolCall call = {.server = server,
                           .tool = tool,
                           .arguments = json_get(c.call, "tool_args"),
                           .read_only = server->read_only.given
                                            ? list_has(strings_list(&server->read_only.names), tool)
                                            : c.then->harmless,
                           .roots = anywhere,
                           .writable = anywhere};
    SCOPED(Strings) forms = {0};
    Decision decision = {0};
    find_forms(c, &call, &forms);
    const Facts facts = {.forms = strings_list(&forms)};
    policy_decide(c.setting->policy, &call, &facts, &decision);
    if (decision.grant_could_allow && was_granted(c))
        decide(judgement, EFFECT_ALLOW, "grant", c.then->rule);
    else
        decide(judgement, decision.effect, decision.decided_by, decision.rule);
    judgement->deletion = decision.deletion;
    judgement->harmless = call.read_only && !decision.deletion;
    decision_clear(&decision);
    if (c.propose)
        propose_for_tool(c, &call, &facts, judgement);
}

static bool find_review(StoreReader *reader, const Json *call, ReviewOutcome *review,
                        Error *error) {
    AUTO_FREE char *id = record_text(call, "call_id");
    SCOPED(JsonDoc) doc = {0};
    const Query query = {.wanted = {[FIELD_CALL] = id, [FIELD_EVENT] = "review"}};
    AUTO_FREE char *line = NULL;
    if (!reader_first(reader, &query, &line, error))
        return false;
    if (!line)
        return true;
    const Json *outcome = json_get(record_parse(&doc, str(line), error), "outcome");
    *review = json_string_is(outcome, "allow")  ? REVIEWED_ALLOW
              : json_string_is(outcome, "deny") ? REVIEWED_DENY
                                                : REVIEWED_ASK;
    return true;
}

/* More words may follow a rule's, and `git push` must not bring `git push --force` with it. The
 * programs that are left out have no form that does more than their plain one. */
static char *propose_for_part(const Part *part, size_t words) {
    AUTO_FREE char *rule = part_allow_rule(part, words);
    if (!rule || !part->grant_min || words < part->grant_min ||
        list_has(LIST("cp", "mkdir", "mv", "tee", "touch"), part->words.data[0]))
        return steal(&rule);
    return xprintf("%.*s,\"everyday\":true}", (int)strlen(rule) - 1, rule);
}

static void propose_for_command(const Config *config, const Command *command,
                                ReplayDecision *judgement) {
    VEC_EACH (part, &command->parts) {
        if (command->obstacle || !part_needs_rule(part, config))
            continue;
        size_t all = part->words.count;
        add_unless_null(&judgement->usual,
                        propose_for_part(part, part->grant_words ? part->grant_words : all));
        add_unless_null(&judgement->exact, propose_for_part(part, all));
    }
}

/* A record does not say what the machine offered. If the command was asked about, a protection may
 * have been missing, so only a config that says "contain" counts as a change. */
static bool would_be_contained(ReplayCase c) {
    SCOPED(Buf) why_not = {0};
    const Config *config = c.setting->config;
    return containment_holds(config, &c.setting->ctx, (ContainmentFacts){""}, &why_not) &&
           (config->unmatched == UNMATCHED_CONTAIN || !streq(c.then->rule, "unmatched: ask"));
}

static bool judge_command(ReplayCase c, StoreReader *reader, ReplayDecision *judgement,
                          Error *error) {
    const Json *arguments = json_get(c.call, "tool_args");
    AUTO_FREE char *text = record_text(arguments, "command"), *cwd = record_text(arguments, "cwd");
    const Config *config = c.setting->config;
    SCOPED(Command) command = {0};
    SCOPED(Assessment) assessment = {0};
    Findings *found = &assessment.findings;
    if (!config->commands_enabled) {
        decide(judgement, EFFECT_DENY, "visibility", "commands.enabled is false");
        return true;
    }
    SCOPED(Buf) scratch = {0};
    CommandInput input = {json_string(json_get(arguments, "stdin"), &scratch),
                          (json_is_true(json_get(arguments, "background")) ? INPUT_OPEN : 0) |
                              (json_is_true(json_get(arguments, "terminal")) ? INPUT_TERMINAL : 0)};
    command_analyse(&command, &(CommandLine){text, "/bin/bash", cwd, .input = input},
                    &c.setting->ctx, c.setting->protections);
    found->contained = would_be_contained(c);
    assess(&assessment, &command, text, config, &c.setting->ctx, &(Grants){0});
    if (streq(c.then->decided_by, "harmless") || streq(c.then->rule, "unmatched: ask"))
        found->harmless = c.then->outcome == OUTCOME_ALLOW;
    if (order_decide(config, found, NULL).wants_review &&
        !find_review(reader, c.call, &found->review, error))
        return false;
    Ruling ruling = order_decide(config, found, NULL);
    if (ruling.wants_grants && was_granted(c))
        decide(judgement, EFFECT_ALLOW, "grant", c.then->rule);
    else
        decide(judgement, ruling.effect, ruling.decided_by, ruling.rule);
    if (ruling.wants_review && streq(ruling.decided_by, "review"))
        judgement->outcome = OUTCOME_REVIEW;
    judgement->deletion = command.deletion;
    judgement->harmless = found->harmless;
    if (c.propose)
        propose_for_command(config, command.plain ?: &command, judgement);
    return true;
}

static bool limit_still_holds(const ReplayDecision *then, const Config *config) {
    return streq(then->decided_by, "hard_limit") &&
           !(config->allow_env_files && starts_with(then->rule, "environment files"));
}

bool replay_judge(Replay *replay, StoreReader *reader, const Json *call, bool propose,
                  ReplayDecision *judgement, Error *error) {
    AUTO_FREE char *user = record_text(call, "user"), *workspace = record_text(call, "workspace");
    SCOPED(ReplayDecision) then = {0};
    if (!judgement_recorded(&then, call) || workspace[0] != '/')
        return error_set(error, "it holds no decision to replay");
    ReplayCase c = {settings_get(&replay->settings, user, workspace, error), call, &then, propose};
    if (!c.setting)
        return false;
    judgement->is_command = then.is_command;
    if (limit_still_holds(&then, c.setting->config))
        decide(judgement, EFFECT_DENY, then.decided_by, then.rule);
    else if (then.is_command)
        return judge_command(c, reader, judgement, error);
    else
        judge_tool(c, judgement);
    return true;
}
