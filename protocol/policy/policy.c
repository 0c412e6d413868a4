#include "protocol/policy/policy.h"

#include "protocol/policy/grant.h"
#include "protocol/policy/observation.h"
#include "protocol/policy/policy_eval.h"
#include "protocol/policy/role.h"

#define TOO_MUCH_WORK                                                                              \
    "Holding these arguments against this tool's rules takes more steps than a call may have. "    \
    "Split it into smaller calls."

Policy *policy_new(const Config *config, const WorkspaceContext *ctx) {
    Policy *policy = NEW(Policy);
    *policy = (Policy){config, ctx, protections_new(config, ctx), NEW(Profiles)};
    return policy;
}

void policy_free(Policy *policy) {
    if (!policy)
        return;
    protections_free(policy->protections);
    profiles_clear(policy->profiles);
    free(policy->profiles);
    free(policy);
}

bool policy_lists(const Policy *policy, const Caller *caller, const char *server,
                  const char *tool) {
    const WorkspaceContext ctx = workspace_context_with_caller(policy->ctx, caller);
    return roles_allow(policy->config, &ctx, server, tool);
}

void policy_paths(const Policy *policy, const ToolCall *call, Strings *paths) {
    SCOPED(PolicyEval) eval;
    policy_eval_init(&eval, policy, call, NULL);
    if (!eval.too_many)
        strings_add_all(paths, strings_list(&eval.paths));
}

void decision_clear(Decision *decision) {
    free(decision->rule);
    free(decision->rule_id);
    buf_clear(&decision->observed);
    free(decision->reason);
    free(decision->grant_id);
    free(decision->approver);
    strings_clear(&decision->targets);
    free(decision->steps);
    *decision = (Decision){0};
}

static Match refusal_match(const PolicyEval *eval, const Rule *rule) {
    return rule->access && rule->access != (eval->call->read_only ? FILES_READ : FILES_WRITTEN)
               ? MATCH_NO
               : rule_match(rule, &eval->subject);
}

static void observe(const PolicyEval *eval, const Findings *found, Buf *list) {
    VEC_EACH (rule, &eval->profile->observed)
        if (refusal_match(eval, *rule) != MATCH_NO)
            observation_add(list, eval->policy->config, found,
                            (*rule)->effect == EFFECT_DENY ? &(Findings){.deny = *rule}
                                                           : &(Findings){.ask = *rule});
}

static const Rule *find_refusal(const PolicyEval *eval, Effect effect, bool *unjudged) {
    VEC_EACH (rule, &eval->profile->rules[effect]) {
        Match match = refusal_match(eval, *rule);
        *unjudged = match == MATCH_UNSURE;
        if (match != MATCH_NO)
            return *rule;
    }
    return NULL;
}

static void find_allow(const PolicyEval *eval, Findings *found) {
    VEC_EACH (rule, &eval->profile->rules[EFFECT_ALLOW]) {
        if (rule_match(*rule, &eval->subject) == MATCH_NO)
            continue;
        found->allow = *rule;
        found->allow_names_deletion = eval->deletion && rule_names_tool(*rule);
        if (!eval->deletion || found->allow_names_deletion)
            return;
    }
}

/* What comes after the first find is not looked for, since it could not decide. */
static void find_rules(const PolicyEval *eval, Findings *found) {
    if (!found->hard_limit)
        found->deny = find_refusal(eval, EFFECT_DENY, &found->unjudged);
    if (found->hard_limit || found->deny || found->role)
        return;
    found->ask = find_refusal(eval, EFFECT_ASK, &found->unjudged);
    if (!found->ask)
        find_allow(eval, found);
}

static const Grant *find_grant(const PolicyEval *eval, const Grants *grants) {
    VEC_EACH (grant, grants)
        if (grant_covers(eval, grant->rule))
            return grant;
    return NULL;
}

static void add_targets(const PolicyEval *eval, Strings *targets) {
    SCOPED(Map) seen = {0};
    /* A write goes through a link. Only a move or a deletion may act on the link itself. */
    size_t count = (eval->subject.whole_tree ? PATH_ENTRY : PATH_LEXICAL) + 1;
    VEC_EACH (arg, &eval->path_args) {
        List forms = policy_eval_forms(eval, arg);
        for (size_t i = 0; forms && i < count; i++)
            if (!map_put(&seen, str(forms[i]), targets))
                strings_add(targets, forms[i]);
    }
}

/* An allow that is about this tool, but not about these arguments. */
static const Rule *near_miss(const PolicyEval *eval, const Findings *found, const Ruling *ruling) {
    const Rules *allows = &eval->profile->rules[EFFECT_ALLOW];
    bool unmatched = streq(ruling->decided_by, "unmatched");
    return unmatched && !found->allow && allows->count ? allows->data[0] : NULL;
}

static bool is_about_data(const PolicyEval *eval, const Findings *found, const Ruling *ruling) {
    const Rule *const rules[] = {found->deny, found->ask, found->allow, found->grant};
    for (size_t i = 0; i < COUNT(rules); i++)
        if (rules[i] && rules[i]->name == ruling->rule)
            return rules[i]->conditions.count > 0;
    return found->hard_limit || near_miss(eval, found, ruling);
}

static char *explain(const PolicyEval *eval, const Findings *found, const Ruling *ruling) {
    if (!streq(ruling->decided_by, "unmatched"))
        return order_reason(found, ruling, NULL);
    AUTO_FREE char *proposal = propose_narrow_rule(eval);
    if (!proposal)
        proposal = propose_tool_rule(eval->call);
    AUTO_FREE char *reason = order_reason(found, ruling, proposal);
    const Rule *near = near_miss(eval, found, ruling);
    return near ? xprintf("The arguments fall outside the rule %s. %s", near->name, reason)
                : steal(&reason);
}

void policy_decide(const Policy *policy, const ToolCall *call, const Facts *facts,
                   Decision *decision) {
    decision_clear(decision);
    SCOPED(PolicyEval) eval;
    policy_eval_init(&eval, policy, call, facts);

    SCOPED(Buf) detail = {0};
    const WorkspaceContext ctx = workspace_context_with_caller(policy->ctx, call->caller);
    bool role_allows = ctx.caller
                           ? roles_allow(policy->config, &ctx, call->server->name, call->tool)
                           : eval.profile->role_allows;
    AUTO_FREE char *role = role_allows ? NULL : roles_describe(policy->config, &ctx);
    Findings found = {.harmless = call->read_only,
                      .agents_own = call->agents_own,
                      .deletion = eval.deletion,
                      .role = role};
    found.hard_limit = limits_check(&eval, &detail);
    found.hard_detail = detail.data;
    find_rules(&eval, &found);

    SCOPED(Grants) grants = {0};
    if (facts->grant_count && order_decide(policy->config, &found, NULL).wants_grants)
        grants_read(&grants, facts->grants, facts->grant_count, call->scope);
    const Grant *grant = find_grant(&eval, &grants);
    found.grant = grant ? grant->rule : NULL;
    if (eval.work < 0 && !found.hard_limit)
        found = (Findings){.hard_limit = "too much to check", .hard_detail = TOO_MUCH_WORK};

    SCOPED(Buf) steps = {0};
    Ruling ruling = order_decide(policy->config, &found, facts->explain ? &steps : NULL);
    bool granted = grant && ruling.effect == EFFECT_ALLOW;
    *decision = (Decision){
        .effect = ruling.effect,
        .decided_by = ruling.decided_by,
        .rule = xstrdup(ruling.rule),
        .rule_id = ruling.by && ruling.by->id ? xstrdup(ruling.by->id) : NULL,
        .reason = explain(&eval, &found, &ruling),
        .about_data = is_about_data(&eval, &found, &ruling),
        .deletion = eval.deletion,
        .grant_could_allow = ruling.wants_grants,
        .grant_id = granted ? xstrdup(grant->id) : NULL,
        .approver = granted ? xstrdup(grant->approver) : NULL,
        .steps = facts->explain ? buf_take(&steps) : NULL,
    };
    if (decision->reason && decision->about_data && !found.hard_limit &&
        policy_eval_is_ambiguous(&eval)) {
        AUTO_FREE char *reason = decision->reason;
        decision->reason = xprintf("%s " AMBIGUOUS_PATH, reason);
    }
    add_targets(&eval, &decision->targets);
    if (!found.hard_limit)
        observe(&eval, &found, &decision->observed);
}

char *policy_propose_grant(const Policy *policy, const ToolCall *call, const Facts *facts,
                           const Decision *decision) {
    if (decision->effect != EFFECT_ASK || !decision->grant_could_allow)
        return NULL;
    SCOPED(PolicyEval) eval;
    policy_eval_init(&eval, policy, call, facts);
    return propose_narrow_rule(&eval);
}
