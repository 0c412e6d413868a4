/*
 * A command's write to a folder beside the workspace, which its sandbox does not show. The write
 * fails in any case. This asks a person for the folder, so that the command's repeat has it.
 */
#pragma once

#include "supervisor/monitor/request.h"

/* For a call that cannot make its path. Returns `otherwise` if that is no such folder. */
Answer beside_ask(const Request *request, Answer otherwise);
/* For one that is about to write at `at`. Beside a workspace below /tmp, that would succeed where
 * the user never finds it. 0 if it may go on. */
Answer beside_check(const Request *request, const Found *at);
