/* Who may use what. A caller may use all that any of its roles lists. */
#pragma once

#include "protocol/config/config.h"

/* A copy that borrows all it has. Roles then go by the caller, if that is not NULL or zeroed. */
WorkspaceContext workspace_context_with_caller(const WorkspaceContext *ctx, const Caller *caller);
/* True where the config has no roles. Commands are COMMAND_SERVER's COMMAND_TOOL. */
bool roles_allow(const Config *config, const WorkspaceContext *ctx, const char *server,
                 const char *tool);
/* Where they do not: the caller's roles, as "the roles of user ann (reader, ci)", for
 * Findings.role. */
char *roles_describe(const Config *config, const WorkspaceContext *ctx);
