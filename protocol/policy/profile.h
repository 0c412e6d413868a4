/*
 * All that depends on a call's server and tool alone. It is worked out at the tool's first call, so
 * later ones never look at the rules about other tools, however those are spelt.
 */
#pragma once

#include "protocol/base/map.h"
#include "protocol/config/config.h"
#include "protocol/policy/deletion.h"

typedef VEC(const Rule *) Rules;

typedef struct Profile {
    Rules rules[EFFECT_ALLOW + 1]; /* by effect, in the config's order */
    Rules observed;
    bool role_allows; /* the account itself */
    NameSays name;
} Profile;

/* A zeroed one is empty. */
typedef struct Profiles {
    Map by_name;
    size_t bytes;
} Profiles;

/* Valid until the next call. */
const Profile *profiles_get(Profiles *profiles, const Config *config, const WorkspaceContext *ctx,
                            const ServerConfig *server, const char *tool);
void profiles_clear(Profiles *profiles);
