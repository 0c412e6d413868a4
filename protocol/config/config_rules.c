/* A whole Config: its settings, with the rules and roles that only those who judge a call need. */
#include "protocol/config/layout.h"

static bool read_rules(Config *config, const Json *rules, Error *error) {
    JSON_EACH (entry, rules) {
        AUTO_FREE char *origin = json_cstring(json_get(entry, "origin"));
        RuleError wrong = {0};
        Rule *rule = rule_new(json_get(entry, "rule"), origin, &wrong);
        if (!rule)
            return error_set(error, "%s: %s", origin, wrong.error.text);
        rule->guardrail = json_is_true(json_get(entry, "guardrail"));
        if (rule->observes)
            vec_push(&config->observed, rule);
        else
            vec_push(&config->rules, rule);
    }
    return true;
}

static bool read_roles(Config *config, const Json *blocks, Error *error) {
    SCOPED(NamedEntries) roles = {0};
    JSON_EACH (block, blocks)
        named_entries_add(&roles, json_get(json_get(block, "permissions"), "roles"));
    LIST_EACH (name, strings_list(&roles.names)) {
        CallerRole role = {0};
        RuleError wrong = {0};
        if (!role_init(&role, str(name), map_get(&roles.latest, str(name)), &wrong))
            return error_set(error, "the role %s: %s", name, wrong.error.text);
        vec_push(&config->roles, role);
    }
    return true;
}

Config *config_receive(Str plan, Error *error) {
    AUTO(Config) *config = config_settings_read(plan, error);
    const Json *root = config ? config->doc.nodes.data : NULL;
    return root && read_rules(config, json_get(root, "rules"), error) &&
                   read_roles(config, json_get(root, "blocks"), error)
               ? steal(&config)
               : NULL;
}

void config_share(const Config *config, Buf *out) {
    key_copy(out, &plan_layout, config->doc.nodes.data, false);
}

void config_free(Config *config) {
    if (!config)
        return;
    VEC_EACH (rule, &config->rules)
        rule_free(*rule);
    vec_clear(&config->rules);
    VEC_EACH (rule, &config->observed)
        rule_free(*rule);
    vec_clear(&config->observed);
    VEC_EACH (role, &config->roles)
        role_clear(role);
    vec_clear(&config->roles);
    config_settings_free(config);
}
