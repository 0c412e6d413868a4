#include "protocol/shell/findings.h"

#include "protocol/json/splice.h"
#include "protocol/policy/command_glob.h"
#include "protocol/policy/observation.h"
#include "protocol/policy/role.h"
#include "protocol/policy/rule_match.h"

#define MAX_PROPOSED_RULES 4 /* a person has to read them */

static CommandMatch part_compare(const Rule *rule, const Part *part) {
    return command_rule_compare(rule, strings_list(&part->words), part->kinds.data);
}

static CommandMatch any_part_compare(const Rule *rule, const Command *command) {
    CommandMatch best =
        command->unknown && rule->command.count ? COMMAND_COULD_MATCH : COMMAND_DIFFERS;
    VEC_EACH (part, &command->parts) {
        CommandMatch match = part_compare(rule, part);
        best = MAX(best, match);
    }
    return best;
}

static CommandMatch files_compare(const Rule *rule, const Command *command,
                                  const WorkspaceContext *ctx) {
    SCOPED(Buf) text = {0};
    SCOPED(JsonDoc) doc = {0};
    SCOPED(PathArgs) paths = {0};
    static char *key[] = {"path", NULL};
    const Strings *files = rule->access == FILES_READ ? &command->reads : &command->writes;
    int64_t work = RULES_MAX_WORK;
    if (!files->count)
        return command->names_more ? COMMAND_COULD_MATCH : COMMAND_DIFFERS;
    buf_putc(&text, '{');
    json_add_list(&text, key[0], strings_list(files));
    buf_putc(&text, '}');
    const Json *arguments = json_parse(&doc, buf_str(&text), IGNORE_ERROR);
    if (!arguments)
        return COMMAND_COULD_MATCH;
    path_args_find(&paths, &(ServerConfig){.path_args = {true, {key, 1}}}, arguments);
    if (rule_match(rule, &(Subject){arguments, &paths, ctx->workspace, ctx->home, .work = &work}) !=
        MATCH_NO)
        return COMMAND_MATCHES;
    return command->names_more ? COMMAND_COULD_MATCH : COMMAND_DIFFERS;
}

static bool refuses_text(const Rule *rule, const Command *command, const char *text,
                         const WorkspaceContext *ctx) {
    return rule->command.count ? command_glob_matches_text(rule, text)
                               : rule_matches_run_command(rule, ctx, text, command->cwd);
}

/* What is given to a shell counts as a command's text: as a whole, and line by line. */
static bool refuses_input(const Rule *rule, const Command *command, const WorkspaceContext *ctx) {
    AUTO_FREE char *script = str_dup(buf_str(&command->input.script));
    if (script[0] && refuses_text(rule, command, script, ctx))
        return true;
    for (char *rest = script, *line; (line = strsep(&rest, "\n"));)
        if (line[0] && refuses_text(rule, command, line, ctx))
            return true;
    return false;
}

/* A rule that allows the text `sh` says nothing about what that shell is then told. */
static bool allows_text(const Rule *rule, const Command *command, const char *text,
                        const WorkspaceContext *ctx) {
    Str script = buf_str(&command->input.script);
    AUTO_FREE char *input = script.len ? str_dup((Str){script.data, script.len - 1}) : NULL;
    return (!text || rule_matches_run_command(rule, ctx, text, command->cwd)) &&
           (input ? rule_matches_run_command(rule, ctx, input, command->cwd) : text != NULL);
}

/* For a deny or an ask of any kind. */
static CommandMatch reading_compare(const Rule *rule, const Command *command, const char *text,
                                    const WorkspaceContext *ctx) {
    if (rule->access)
        return files_compare(rule, command, ctx);
    if ((text && refuses_text(rule, command, text, ctx)) || refuses_input(rule, command, ctx))
        return COMMAND_MATCHES;
    return any_part_compare(rule, command);
}

/* The plain reading settles the doubt about a word that it has spelt out for certain. */
static CommandMatch refusal_compare(const Rule *rule, const Command *command, const char *text,
                                    const WorkspaceContext *ctx) {
    const CommandMatch written = reading_compare(rule, command, text, ctx);
    if (!command->plain || written == COMMAND_MATCHES)
        return written;
    const CommandMatch plain = reading_compare(rule, command->plain, text, ctx);
    return command->plain->guessed ? MAX(written, plain) : plain;
}

static void keep_first(const Rule **slot, const Rule *rule) {
    if (!*slot)
        *slot = rule;
}

static void note_rule(Findings *found, const Rule *rule, CommandMatch match, const Config *config) {
    /* The monitor holds such a rule against each program that really starts. */
    const bool settled_later = found->contained && rule->command.count;
    if (match == COMMAND_DIFFERS || (match == COMMAND_COULD_MATCH && settled_later))
        return;
    if (rule->effect == EFFECT_DENY)
        keep_first(match == COMMAND_MATCHES ? &found->deny : &found->could_deny, rule);
    /* Doubt must not turn what would be denied as unmatched into a question. */
    else if (match == COMMAND_MATCHES || config->unmatched != UNMATCHED_DENY)
        keep_first(&found->ask, rule);
}

static bool names_deletion(const Rule *rule, const Part *part) {
    LIST_EACH (word, strings_list(&rule->command))
        if (streq(basename(word), part->deletion))
            return true;
    return rule->any_arg.count == 1 && streq(rule->any_arg.data[0], part->deletion);
}

static bool is_everyday_for(const Rule *rule, const Part *part) {
    return part->grant_min && rule->command.count >= part->grant_min;
}

static const Rule *allow_for(const Part *part, const Config *config) {
    VEC_EACH (rule, &config->rules)
        if ((*rule)->effect == EFFECT_ALLOW && part_compare(*rule, part) == COMMAND_MATCHES &&
            (!(*rule)->everyday || is_everyday_for(*rule, part)) &&
            (!part->deletion || names_deletion(*rule, part)))
            return *rule;
    return NULL;
}

static bool passes_without_rule(const Part *part, const Config *config) {
    return part->needs_no_rule || (part->harmless && config->unmatched != UNMATCHED_DENY);
}

bool part_needs_rule(const Part *part, const Config *config) {
    return !passes_without_rule(part, config) && !allow_for(part, config);
}

static const Grant *grant_for(const Part *part, const Grants *grants) {
    VEC_EACH (grant, grants)
        if (is_everyday_for(grant->rule, part) &&
            part_compare(grant->rule, part) == COMMAND_MATCHES)
            return grant;
    return NULL;
}

char *part_allow_rule(const Part *part, size_t words) {
    SCOPED(Buf) rule = {0};
    if (!words)
        return NULL;
    buf_puts(&rule, "{\"effect\":\"allow\",\"command\":[");
    for (size_t i = 0; i < words; i++) {
        json_put_comma(&rule);
        json_put_string(&rule, str(part->words.data[i]));
    }
    buf_puts(&rule, "]}");
    return buf_take(&rule);
}

typedef struct Proposals {
    Strings rules;
    bool once_only;
} Proposals;

static void note_uncovered(Assessment *assessment, Proposals *proposals, const Part *part) {
    if (!assessment->remark)
        assessment->remark = xprintf("The first part that no rule allows is %s.", part->name);
    AUTO_FREE char *rule = part_allow_rule(part, part->grant_words);
    if (rule && list_has(strings_list(&proposals->rules), rule))
        return;
    if (!rule || proposals->rules.count == MAX_PROPOSED_RULES)
        proposals->once_only = true;
    else
        strings_add(&proposals->rules, rule);
}

static char *join_proposals(const Strings *rules) {
    if (rules->count == 1)
        return xstrdup(rules->data[0]);
    Buf all = {0};
    VEC_EACH (rule, rules)
        buf_printf(&all, "%c%s", all.len ? ',' : '[', *rule);
    buf_putc(&all, ']');
    return buf_take(&all);
}

static void cover_parts(Assessment *assessment, const Command *command, const Config *config,
                        const Grants *grants) {
    const Rule *allow = NULL;
    const Grant *granted = NULL;
    Proposals proposals = {.once_only = command->deletion};
    VEC_EACH (part, &command->parts) {
        const Rule *rule = allow_for(part, config);
        if (rule)
            keep_first(&allow, rule);
        if (rule || passes_without_rule(part, config))
            continue;
        const Grant *grant = grant_for(part, grants);
        if (!grant)
            note_uncovered(assessment, &proposals, part);
        else if (!granted)
            granted = grant;
    }
    if (assessment->remark) {
        assessment->proposal = proposals.once_only ? NULL : join_proposals(&proposals.rules);
    } else if (granted) {
        assessment->grant = granted;
        assessment->findings.grant = granted->rule;
    } else if (allow) {
        assessment->findings.allow = allow;
        assessment->findings.allow_names_deletion = true;
    }
    strings_clear(&proposals.rules);
}

/* Finds what lets one reading of the command pass. */
static void cover(Assessment *assessment, const Command *command, const char *text,
                  const Config *config, const WorkspaceContext *ctx, const Grants *grants) {
    Findings *found = &assessment->findings;
    free(steal(&assessment->remark));
    free(steal(&assessment->proposal));
    found->harmless = !command->obstacle;
    assessment->inspects = false;
    VEC_EACH (part, &command->parts) {
        found->harmless &= part->harmless || (part->inspects && config->commands_sandbox.enabled);
        assessment->inspects |= part->inspects;
    }
    assessment->inspects &= found->harmless;
    if (command->obstacle) {
        assessment->remark =
            xprintf("Allow rules do not apply to this command as it is written, because %s.",
                    command->unknown ? command->unknown : command->obstacle);
        return;
    }
    VEC_EACH (rule, &config->rules)
        if ((*rule)->effect == EFFECT_ALLOW && allows_text(*rule, command, text, ctx))
            keep_first(&found->allow, *rule);
    cover_parts(assessment, command, config, grants);
}

void assess(Assessment *assessment, const Command *command, const char *text, const Config *config,
            const WorkspaceContext *ctx, const Grants *grants) {
    Findings *found = &assessment->findings;
    if (!roles_allow(config, ctx, COMMAND_SERVER, COMMAND_TOOL))
        assessment->role = roles_describe(config, ctx);
    *found = (Findings){.command = true,
                        .contained = found->contained,
                        .harmless = !command->obstacle,
                        .deletion = command->deletion,
                        .hard_limit = command->limit,
                        .hard_detail = command->limit_detail,
                        .role = assessment->role};
    assessment->about_data = command->limit_is_path;
    if (command->limit)
        return;
    VEC_EACH (rule, &config->rules)
        if ((*rule)->effect != EFFECT_ALLOW)
            note_rule(found, *rule, refusal_compare(*rule, command, text, ctx), config);
    cover(assessment, command, text, config, ctx, grants);
    if (command->plain && !found->harmless && !found->allow && !found->grant)
        cover(assessment, command->plain, text, config, ctx, grants);
}

void assess_job_write(Assessment *assessment, Str input, const Config *config,
                      const WorkspaceContext *ctx) {
    VEC_EACH (rule, &config->rules)
        if (rule_refuses_job_write(*rule, ctx, input))
            note_rule(&assessment->findings, *rule, COMMAND_MATCHES, config);
}

void assess_agent_rule(Assessment *assessment, const Rule *rule, const Command *command,
                       const char *text, const Config *config, const WorkspaceContext *ctx) {
    Findings *found = &assessment->findings;
    if (command->limit || rule->effect == EFFECT_ALLOW)
        return;
    const Rule *asked = steal(&found->ask);
    note_rule(found, rule, refusal_compare(rule, command, text, ctx), config);
    /* The config's question is the one that mode full waives. */
    if (asked && (!found->ask || asked->guardrail || asked->of_agent))
        found->ask = asked;
}

void assess_observed(const Assessment *assessment, const Command *command, const char *text,
                     const Str *input, const Config *config, const WorkspaceContext *ctx,
                     Buf *list) {
    if (command->limit)
        return;
    VEC_EACH (rule, &config->observed) {
        Findings hit = {.contained = assessment->findings.contained};
        if (input && rule_refuses_job_write(*rule, ctx, *input))
            note_rule(&hit, *rule, COMMAND_MATCHES, config);
        else if (!command->input.idle)
            note_rule(&hit, *rule, refusal_compare(*rule, command, text, ctx), config);
        observation_add(list, config, &assessment->findings, &hit);
    }
}

bool assessment_needs_read_only(const Assessment *assessment, const Config *config,
                                const Ruling *ruling) {
    /* In mode auto it has been spared the review, whatever then allowed it. */
    return assessment->inspects &&
           (config->mode == MODE_AUTO || streq(ruling->decided_by, "harmless"));
}

void assessment_clear(Assessment *assessment) {
    free(assessment->proposal);
    free(assessment->remark);
    free(assessment->role);
    *assessment = (Assessment){0};
}
