/* Who may use what. A caller may use all that any of its roles lists. */
#pragma once

#include "protocol/config/config.h"

/* True where the config has no roles. Commands are COMMAND_SERVER's COMMAND_TOOL. */
bool roles_allow(const Config *config, const Site *site, const char *server, const char *tool);
/* Where they do not: the caller's roles, as "the roles of user ann (reader, ci)", for
 * Findings.role. */
char *roles_describe(const Config *config, const Site *site);
