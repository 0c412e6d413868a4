#include "supervisor/monitor/observing.h"

#include "protocol/policy/observation.h"
#include "supervisor/monitor/rules.h"

#define MAX_FOR_RULE 100
#define MAX_REMEMBERED 8192

static Map counts; /* by launch and rule, and with the target too */

static size_t count_once_more(const char *key) {
    if (!map_get(&counts, str(key)))
        map_put(&counts, str(key), NEW(size_t));
    return ++*(size_t *)map_get(&counts, str(key));
}

void observing_note(const Author *author, const Rule *rule, const char *target) {
    AUTO_FREE char *of_rule = xprintf("%ju %s", (uintmax_t)author->id, rule->name);
    AUTO_FREE char *of_target = xprintf("%s\n%s", of_rule, target);
    const size_t *so_far = map_get(&counts, str(of_rule));
    if (so_far && *so_far >= MAX_FOR_RULE)
        return;
    if (counts.count > MAX_REMEMBERED)
        map_free_values(&counts);
    if (count_once_more(of_target) > 1)
        return;
    count_once_more(of_rule);
    /* What starts it has been allowed, so only a refusal is left to find. */
    const Effect would = observation_effect(
        rules_config(), &(Findings){.command = true, .harmless = true},
        rule->effect == EFFECT_DENY ? &(Findings){.deny = rule} : &(Findings){.ask = rule});
    link_send(monitor.link, rule_observed, author->id, effect_word(would), rule->name, rule->id,
              target);
}
