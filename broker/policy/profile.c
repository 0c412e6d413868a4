#include "broker/policy/profile.h"

#include "protocol/config/role.h"

/* A server can go on inventing names. Past this, all is worked out afresh. */
#define MOST_BYTES (8 * MIB)

static void profile_free(UNUSED Str key, void *value, UNUSED void *context) {
    Profile *profile = value;
    for (size_t i = 0; i < COUNT(profile->rules); i++)
        vec_clear(&profile->rules[i]);
    free(profile);
}

void profiles_clear(Profiles *profiles) {
    map_each(&profiles->by_name, profile_free, NULL);
    map_clear(&profiles->by_name);
    profiles->bytes = 0;
}

const Profile *profiles_get(Profiles *profiles, const Config *config, const Site *site,
                            const char *server, const char *tool) {
    SCOPED(Buf) key = {0};
    buf_put(&key, (Str){server, strlen(server) + 1});
    buf_puts(&key, tool);
    Profile *profile = map_get(&profiles->by_name, buf_str(&key));
    if (profile)
        return profile;
    if (profiles->bytes > MOST_BYTES)
        profiles_clear(profiles);

    profile = NEW(Profile);
    profile->role_allows = roles_allow(config, site, server, tool);
    profile->name = name_says(tool);
    profiles->bytes += sizeof(Profile) + key.len;
    VEC_EACH (rule, &config->rules)
        if (rule_covers(*rule, server, tool)) {
            vec_push(&profile->rules[(*rule)->effect], *rule);
            profiles->bytes += sizeof(*rule);
        }
    map_put(&profiles->by_name, buf_str(&key), profile);
    return profile;
}
