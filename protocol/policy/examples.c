#include "protocol/policy/examples.h"

#include "protocol/json/splice.h"
#include "protocol/policy/command_rule.h"
#include "protocol/policy/rule_match.h"

#define MAX_SHOWN 200

static bool example_matches(const RuleExample *example, const Rule *rule, const Config *config,
                            const char *workspace, const char *home) {
    if (rule->command.count)
        return command_rule_matches(rule, strings_list(&example->words));
    if (!rule_covers(rule, example->server, example->tool))
        return false;
    static const ServerConfig usual = {.sandbox.enabled = true};
    const ServerConfig *server = config_server(config, example->server) ?: &usual;
    SCOPED(PathArgs) path_args = {0};
    path_args_find(&path_args, server, example->arguments);
    Subject subject = {.arguments = example->arguments,
                       .path_args = &path_args,
                       .workspace = workspace,
                       .home = home};
    return rule_match(rule, &subject) != MATCH_NO;
}

bool rule_check_examples(const Rule *rule, const Config *config, const char *workspace,
                         const char *home, Error *error) {
    VEC_EACH (example, &rule->examples) {
        if (example_matches(example, rule, config, workspace, home) == example->matches)
            continue;
        SCOPED(Buf) compact = {0};
        SCOPED(Buf) shown = {0};
        json_put_compact(&compact, example->source);
        buf_put_visible(&shown, str_head(buf_str(&compact), MAX_SHOWN));
        return error_set(error, "%s: the rule %s its \"%s\" example %s", rule->name,
                         example->matches ? "does not match" : "matches",
                         example->matches ? "match" : "noMatch", buf_text(&shown));
    }
    return true;
}
