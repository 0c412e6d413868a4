/* Ways for an agent to reach its model that do not work in the sandbox as they are. The run says
 * what to do, where the agent would hang or, worse, send the work to another provider. */
#pragma once

#include "protocol/json/json.h"

/* Outside the sandbox: adds the member "providers", those of the profile that the user chose. */
void sign_in_add_providers(Buf *out, const char *agent, const char *home);
/* Inside it: fails if one of those is lost, or if `words` start a login that cannot end. */
bool sign_in_check(const char *agent, List words, const Json *providers, Error *error);
