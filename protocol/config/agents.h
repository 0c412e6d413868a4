/* What `postern run` knows of an agent: a shipped profile, with the config's "agents" over it. */
#pragma once

#include "protocol/config/config.h"

/* The text of supervisor/profiles/, as one object by name. The build makes it. */
extern const char agent_profiles_text[];

const Json *agent_profiles(void);
/* The profile of this name, or else the default one. */
const Json *agent_profile(const char *name);
