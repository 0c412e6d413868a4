#include "protocol/policy/profile.h"

#include "protocol/policy/role.h"

/* A server can go on inventing names. Past this, all is worked out afresh. */
#define MAX_BYTES (8 * MIB)

static void profile_free(UNUSED Str key, void *value, UNUSED void *context) {
    Profile *profile = value;
    for (size_t i = 0; i < COUNT(profile->rules); i++)
        vec_clear(&profile->rules[i]);
    vec_clear(&profile->observed);
    free(profile);
}

void profiles_clear(Profiles *profiles) {
    map_each(&profiles->by_name, profile_free, NULL);
    map_clear(&profiles->by_name);
    profiles->bytes = 0;
}

/* People copy a tool's name from a listing, prefix and all. A refusal must not then miss it. */
static bool is_about(const Rule *rule, const ServerConfig *server, const char *tool) {
    if (rule_covers(rule, server->name, tool))
        return true;
    if (rule->effect == EFFECT_ALLOW || !server->prefix || !starts_with(rule->tool, server->prefix))
        return false;
    AUTO_FREE char *listed = xprintf("%s%s", server->prefix, tool);
    return rule_covers(rule, server->name, listed);
}

const Profile *profiles_get(Profiles *profiles, const Config *config, const WorkspaceContext *ctx,
                            const ServerConfig *server, const char *tool) {
    SCOPED(Buf) key = {0};
    buf_put(&key, (Str){server->name, strlen(server->name) + 1});
    buf_puts(&key, tool);
    Profile *profile = map_get(&profiles->by_name, buf_str(&key));
    if (profile)
        return profile;
    if (profiles->bytes > MAX_BYTES)
        profiles_clear(profiles);

    profile = NEW(Profile);
    profile->role_allows = roles_allow(config, ctx, server->name, tool);
    profile->name = name_says(tool);
    profiles->bytes += sizeof(Profile) + key.len;
    VEC_EACH (rule, &config->rules)
        if (is_about(*rule, server, tool)) {
            vec_push(&profile->rules[(*rule)->effect], *rule);
            profiles->bytes += sizeof(*rule);
        }
    VEC_EACH (rule, &config->observed)
        if (is_about(*rule, server, tool))
            vec_push(&profile->observed, *rule);
    profiles->bytes += profile->observed.count * sizeof(Rule *);
    map_put(&profiles->by_name, buf_str(&key), profile);
    return profile;
}
