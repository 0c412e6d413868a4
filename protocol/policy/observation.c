#include "protocol/policy/observation.h"

#include "protocol/json/splice.h"

#define MAX_LIST_BYTES (16 * KIB)

Effect observation_effect(const Config *config, const Findings *found, const Findings *hit) {
    Findings with = *found;
    with.deny = found->deny ?: hit->deny;
    with.could_deny = found->could_deny ?: hit->could_deny;
    if (hit->ask && (!found->ask || hit->ask->guardrail))
        with.ask = hit->ask;
    return order_decide(config, &with, NULL).effect;
}

void observation_add(Buf *list, const Config *config, const Findings *found, const Findings *hit) {
    const Rule *rule = hit->deny ?: hit->could_deny ?: hit->ask;
    if (!rule || list->len > MAX_LIST_BYTES)
        return;
    if (list->len)
        buf_resize(list, list->len - strlen("]"));
    buf_puts(list, list->len ? ",{" : "[{");
    json_add_text(list, "would", effect_word(observation_effect(config, found, hit)));
    json_add_text(list, "rule", rule->name);
    json_add_text(list, "rule_id", rule->id);
    buf_puts(list, "}]");
}
