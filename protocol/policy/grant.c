#include "protocol/policy/grant.h"

#include "protocol/ipc/saved_answer.h"

static void grant_add(Grants *out, const Json *source, const char *id, const char *approver) {
    AUTO_FREE char *origin = xprintf("grant %s", id);
    AUTO(Rule) *rule = rule_new(source, origin, &(RuleError){0});
    if (rule && rule->effect == EFFECT_ALLOW)
        vec_push(out, (Grant){steal(&rule), xstrdup(id), xstrdup(approver)});
}

static void grant_read(Grants *out, const StoreEntry *entry, const char *scope) {
    SCOPED(SavedAnswer) saved = {0};
    const Json *source = saved_answer_read(&saved, entry, scope);
    if (!source)
        return;
    if (!json_is(source, JSON_ARRAY))
        grant_add(out, source, saved.id, saved.approver);
    JSON_EACH (rule, source) /* one for each part of a command */
        grant_add(out, rule, saved.id, saved.approver);
}

void grants_read(Grants *out, const StoreEntry *entries, size_t count, const char *scope) {
    for (size_t i = 0; i < count; i++)
        grant_read(out, &entries[i], scope);
}

void grants_clear(Grants *grants) {
    VEC_EACH (grant, grants) {
        rule_free(grant->rule);
        free(grant->id);
        free(grant->approver);
    }
    vec_clear(grants);
}
