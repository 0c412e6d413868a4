#include "protocol/policy/order.h"

#include "protocol/json/splice.h"

typedef struct OrderInput {
    const Config *config;
    const Findings *found;
} OrderInput;

/* A step that passes has no `decided_by`, and its `rule` says why it passed. */
static Ruling pass(const char *why) {
    return (Ruling){.rule = why};
}

static Ruling decide(Effect effect, const char *decided_by, const char *rule) {
    return (Ruling){.effect = effect, .decided_by = decided_by, .rule = rule};
}

static Ruling by_rule(Effect effect, const Rule *rule) {
    Ruling ruling = decide(effect, rule->guardrail ? "guardrail" : "rule", rule->name);
    ruling.by = rule;
    return ruling;
}

static bool is_reviewed(OrderInput c) {
    return c.config->mode == MODE_AUTO && c.found->command && !c.found->harmless;
}

static bool config_allows(OrderInput c) {
    return c.found->allow && (!c.found->deletion || c.found->allow_names_deletion);
}

static bool grant_allows(OrderInput c) {
    return c.found->grant && !c.found->deletion;
}

/* Doubt goes to a person, but must not open a way to a call that is denied when there is none. */
static bool denied_as_unmatched(OrderInput c) {
    return c.config->unmatched == UNMATCHED_DENY && !c.found->ask && !config_allows(c) &&
           !grant_allows(c);
}

static Ruling step_hard_limit(OrderInput c) {
    return c.found->hard_limit ? decide(EFFECT_DENY, "hard_limit", c.found->hard_limit)
                               : pass("none is touched");
}

static Ruling step_guardrail(OrderInput c) {
    return c.found->deny && c.found->deny->guardrail ? by_rule(EFFECT_DENY, c.found->deny)
                                                     : pass("none matches");
}

static Ruling step_role(OrderInput c) {
    if (c.found->role)
        return decide(EFFECT_DENY, "role", c.found->role);
    return pass(c.config->roles.count ? "a role of the caller lists it" : "no roles are defined");
}

static Ruling step_deny(OrderInput c) {
    if (c.found->deny)
        return by_rule(EFFECT_DENY, c.found->deny);
    if (!c.found->could_deny)
        return pass("none matches");
    if (c.config->mode == MODE_FULL)
        return by_rule(EFFECT_DENY, c.found->could_deny);
    if (denied_as_unmatched(c) || (is_reviewed(c) && c.found->review == REVIEWED_DENY))
        return pass("one could match, but a later step denies");
    Ruling ruling = by_rule(EFFECT_ASK, c.found->could_deny);
    ruling.wants_review = is_reviewed(c) && c.found->review == REVIEWED_NOT;
    return ruling;
}

static Ruling step_review(OrderInput c) {
    if (!is_reviewed(c))
        return pass("only in mode auto, for commands that are not harmless");
    if (c.found->review == REVIEWED_DENY)
        return decide(EFFECT_DENY, "review", "the review found a critical risk");
    if (c.found->review == REVIEWED_ALLOW)
        return pass("the review found it safe");
    if (denied_as_unmatched(c))
        return pass("no verdict could let it pass");
    if (c.found->review == REVIEWED_ASK)
        return decide(EFFECT_ASK, "review", "the review did not find it safe");
    if (c.found->review == REVIEWED_UNAVAILABLE)
        return decide(EFFECT_ASK, "review", "the review is unavailable");
    Ruling ruling = decide(EFFECT_ASK, "review", "the review has not run");
    ruling.wants_review = true;
    return ruling;
}

static Ruling step_mode(OrderInput c) {
    /* The user's mode cannot waive the administrator's question, and this mode never waits. */
    if (c.config->mode == MODE_FULL && c.found->ask && c.found->ask->guardrail)
        return by_rule(EFFECT_DENY, c.found->ask);
    if (c.config->mode == MODE_FULL && c.found->ask && c.found->ask->of_agent)
        return pass("mode: full, but the agent's own settings ask");
    if (c.config->mode == MODE_FULL)
        return decide(EFFECT_ALLOW, "mode", "mode: full");
    return pass(c.config->mode == MODE_AUTO ? "mode: auto" : "mode: default");
}

static Ruling step_ask(OrderInput c) {
    return c.found->ask ? by_rule(EFFECT_ASK, c.found->ask) : pass("none matches");
}

static Ruling step_allow(OrderInput c) {
    if (config_allows(c))
        return by_rule(EFFECT_ALLOW, c.found->allow);
    if (is_reviewed(c) && c.found->review == REVIEWED_ALLOW && !c.found->deletion &&
        c.config->unmatched != UNMATCHED_DENY)
        return decide(EFFECT_ALLOW, "review", "the review found it safe");
    return pass(c.found->allow ? "one matches, but does not name this deletion" : "none matches");
}

static Ruling step_grant(OrderInput c) {
    if (grant_allows(c))
        return decide(EFFECT_ALLOW, "grant", c.found->grant->name);
    return pass(c.found->deletion ? "none covers a deletion" : "none matches");
}

static Ruling step_unmatched(OrderInput c) {
    bool deny = c.config->unmatched == UNMATCHED_DENY;
    if (!deny && c.found->harmless && !c.found->deletion)
        return c.found->command ? decide(EFFECT_ALLOW, "harmless", "a harmless command")
                                : decide(EFFECT_ALLOW, "read_only", "a read-only tool");
    if (!deny && c.found->agents_own && !c.found->deletion)
        return decide(EFFECT_ALLOW, "path_policy", "an agent's own file tool, within its roots");
    if (c.found->contained && c.config->unmatched < UNMATCHED_ASK)
        return decide(EFFECT_ALLOW, "contained", "a contained command");
    Ruling ruling = deny ? decide(EFFECT_DENY, "unmatched", "unmatched: deny")
                         : decide(EFFECT_ASK, "unmatched", "unmatched: ask");
    ruling.wants_grants = !c.found->deletion;
    return ruling;
}

static const struct {
    const char *name;
    Ruling (*take)(OrderInput);
} order[] = {
    {"hard limits", step_hard_limit}, {"guardrails", step_guardrail}, {"roles", step_role},
    {"deny rules", step_deny},        {"review", step_review},        {"mode", step_mode},
    {"ask rules", step_ask},          {"allow rules", step_allow},    {"grants", step_grant},
    {"unmatched", step_unmatched},
};

static void put_step(Buf *steps, const char *name, const Ruling *ruling) {
    json_put_comma(steps);
    buf_putc(steps, '{');
    json_add_text(steps, "step", name);
    json_add_text(steps, "outcome", ruling->decided_by ? effect_word(ruling->effect) : "pass");
    json_add_text(steps, "detail", ruling->rule);
    buf_putc(steps, '}');
}

Ruling order_decide(const Config *config, const Findings *findings, Buf *steps) {
    Ruling ruling = {0};
    if (steps)
        buf_putc(steps, '[');
    for (size_t i = 0; i < COUNT(order) && !ruling.decided_by; i++) {
        ruling = order[i].take((OrderInput){config, findings});
        if (steps)
            put_step(steps, order[i].name, &ruling);
    }
    if (steps)
        buf_putc(steps, ']');
    return ruling;
}

static void explain_rule(Buf *out, const Findings *found, const Ruling *ruling) {
    bool guardrail = streq(ruling->decided_by, "guardrail");
    const char *kind = guardrail ? "guardrail" : "rule";
    if (!found->deny && found->could_deny) {
        buf_printf(out,
                   "The %s %s could match a part of this command that is known only when it runs. "
                   "Write that part out in plain words.",
                   kind, ruling->rule);
        return;
    }
    if (!found->deny && ruling->effect == EFFECT_DENY) {
        buf_printf(out,
                   "The guardrail %s needs a person's approval, and mode full asks nobody. "
                   "Another mode would ask.",
                   ruling->rule);
        return;
    }
    buf_printf(out, "The %s %s %s this.", kind, ruling->rule,
               ruling->effect == EFFECT_DENY ? "denies" : "asks a person about");
    if (found->unjudged)
        buf_puts(out, " It could not rule out one of the values: check each argument's type, "
                      "name and path.");
    if (ruling->effect == EFFECT_DENY)
        buf_printf(out, " It stays denied until %s changes that %s.",
                   guardrail ? "the administrator" : "the user", kind);
    else
        buf_puts(out, " It needs an approval each time, until that rule is changed.");
}

static void explain_review(Buf *out, const Findings *found, const Ruling *ruling) {
    buf_printf(out, "In mode auto this command needs a review, and %s", ruling->rule);
    if (found->review_reason && *found->review_reason)
        buf_printf(out, " (%s)", found->review_reason);
    buf_puts(out, ruling->effect == EFFECT_DENY
                      ? ". No rule or approval lifts that: find a safer way."
                      : ". Only a person can allow it, and only this once.");
}

static void explain_unmatched(Buf *out, const Findings *found, const Ruling *ruling,
                              const char *proposal) {
    if (found->deletion)
        buf_printf(out, "This deletes, and no allow rule names it (%s).", ruling->rule);
    else
        buf_printf(out, "No rule allows this (%s).", ruling->rule);
    if (ruling->effect == EFFECT_ASK)
        buf_puts(out,
                 found->deletion ? " A person can approve it once." : " A person can approve it.");
    if (proposal && *proposal)
        buf_printf(out, " This in permissions.rules would allow it: %s", proposal);
    else
        buf_puts(out, " An allow rule in permissions.rules would allow it.");
}

char *order_reason(const Findings *findings, const Ruling *ruling, const char *proposal) {
    SCOPED(Buf) out = {0};
    if (ruling->effect == EFFECT_ALLOW)
        return NULL;
    if (streq(ruling->decided_by, "hard_limit"))
        buf_printf(&out, "A hard limit forbids this: %s. %s%sNo rule, mode or approval lifts it.",
                   ruling->rule, findings->hard_detail ? findings->hard_detail : "",
                   findings->hard_detail ? " " : "");
    else if (streq(ruling->decided_by, "role"))
        buf_printf(&out,
                   "This is outside %s. A role in permissions.roles must list both the "
                   "caller and the tool.",
                   ruling->rule);
    else if (streq(ruling->decided_by, "review"))
        explain_review(&out, findings, ruling);
    else if (streq(ruling->decided_by, "unmatched"))
        explain_unmatched(&out, findings, ruling, proposal);
    else
        explain_rule(&out, findings, ruling);
    if (ruling->by && ruling->by->message)
        buf_printf(&out, " %s", ruling->by->message);
    return buf_take(&out);
}
