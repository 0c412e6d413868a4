#include "protocol/policy/grant.h"

static bool holds_in(const Json *saved, const char *scope) {
    const Json *kind = json_get(saved, "scope");
    return json_string_is(kind, "workspace") || (json_string_is(kind, "run") && scope && *scope &&
                                                 json_string_is(json_get(saved, "run"), scope));
}

static void grant_add(Grants *out, const Json *source, const char *id, const char *approver) {
    AUTO_FREE char *origin = xprintf("grant %s", id);
    AUTO(Rule) *rule = rule_new(source, origin, &(RuleError){0});
    if (rule && rule->effect == EFFECT_ALLOW)
        vec_push(out, (Grant){steal(&rule), xstrdup(id), xstrdup(approver)});
}

static void grant_read(Grants *out, const StoreEntry *entry, const char *scope) {
    SCOPED(JsonDoc) outer = {0};
    SCOPED(JsonDoc) inner = {0};
    RuleError ignored;
    const Json *saved = json_parse(&outer, entry->value, &ignored.error);
    if (json_double(json_get(saved, "version"), 0) != 1 || !holds_in(saved, scope))
        return;
    AUTO_FREE char *id = json_cstring(json_get(saved, "id"));
    AUTO_FREE char *approver = json_cstring(json_get(saved, "approver"));
    AUTO_FREE char *text = json_cstring(json_get(saved, "rule"));
    const Json *source = text ? json_parse(&inner, str(text), &ignored.error) : NULL;
    if (!id || !approver || !source)
        return;
    if (!json_is(source, JSON_ARRAY))
        grant_add(out, source, id, approver);
    JSON_EACH (rule, source) /* one for each part of a command */
        grant_add(out, rule, id, approver);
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
