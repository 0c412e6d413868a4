/* The files whose content the console keeps out of a browser. */
#pragma once

#include "protocol/config/protect.h"
#include "supervisor/cli/options.h"

/* The built-in secrets, even those that the config opens to a sandbox, and `permissions.protect` as
 * far as this account may read the policy. Fails for a policy that is not valid. */
Protections *page_secrets(const Options *options, Error *error);
