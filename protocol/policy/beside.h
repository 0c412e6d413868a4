/* The folders beside the workspace, which a person is asked about without the agent naming them. */
#pragma once

#include "protocol/config/config.h"

/* Whether `path` lies below the workspace's parent or the home, and not in a hidden folder there.
 * Other places, such as /tmp and ~/.cache, are the sandbox's own. */
bool path_is_beside(const WorkspaceContext *ctx, const char *path);
/* The outermost folder of such a path that does not hold the workspace. It may be `path`. */
char *path_beside_top(const WorkspaceContext *ctx, const char *path);
