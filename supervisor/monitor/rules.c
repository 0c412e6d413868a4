#include "supervisor/monitor/rules.h"

#include "protocol/base/digest.h"
#include "protocol/base/log.h"
#include "protocol/base/map.h"

#define MAX_APPROVED_TEXTS 64

static Config *config;
static WorkspaceContext context;
static Map by_launch;

static Str key_of(const uint64_t *id) {
    return (Str){(const char *)id, sizeof(*id)};
}

void rules_configure(const Message_configure *configure) {
    Error error;
    config_free(config);
    if (!(config = config_receive(configure->config, &error)))
        log_fatal("cannot take the config: %s", error.text);
    workspace_context_clear(&context);
    workspace_context_init(&context, configure);
}

const Config *rules_config(void) {
    if (!config)
        log_fatal("a program ran before the config had come");
    return config;
}

const WorkspaceContext *rules_context(void) {
    return &context;
}

uint64_t monitor_next_question(void) {
    uint64_t id;
    random_fill(&id, sizeof(id));
    return id | 1;
}

void rules_begin(const Message_monitor_begin *begin) {
    if (!list_count(begin->agent_rules) && !list_count(begin->approved))
        return;
    LaunchRules *rules = NEW(LaunchRules);
    for (List pair = begin->agent_rules; pair && pair[0]; pair += 2) {
        /* The reviewer refuses a command that comes with a malformed one. */
        Rule *rule = rule_of_agent(pair[0], pair[1]);
        if (!rule)
            log_fatal("one of the agent's own rules is malformed");
        vec_push(&rules->of_agent, rule);
    }
    strings_add_all(&rules->approved, begin->approved);
    map_put(&by_launch, key_of(&begin->id), rules);
}

void rules_take_approval(const Message_launch_approved *approved) {
    if (!author_find(approved->id))
        return;
    LaunchRules *rules = map_get(&by_launch, key_of(&approved->id));
    if (!rules)
        map_put(&by_launch, key_of(&approved->id), rules = NEW(LaunchRules));
    if (rules->approved.count == MAX_APPROVED_TEXTS) {
        free(rules->approved.data[0]);
        vec_remove(&rules->approved, 0);
    }
    strings_add(&rules->approved, approved->text);
}

const LaunchRules *rules_of(const Author *author) {
    static const LaunchRules none;
    return map_get(&by_launch, key_of(&author->id)) ?: &none;
}

void rules_end(const Author *author) {
    AUTO_FREE LaunchRules *rules = map_remove(&by_launch, key_of(&author->id));
    if (!rules)
        return;
    VEC_EACH (rule, &rules->of_agent)
        rule_free(*rule);
    vec_clear(&rules->of_agent);
    strings_clear(&rules->approved);
}
