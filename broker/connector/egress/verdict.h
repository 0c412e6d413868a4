/* What a host list allows. Pure functions: they resolve nothing and dial nothing. */
#pragma once

#include "protocol/config/hosts.h"

/* The entry that lists the host, or NULL. A trusted one is preferred. */
const char *verdict_entry(List entries, const Host *host);
/* NULL if an address that `entry` led to may be dialled. Otherwise its kind, as "a private". */
const char *verdict_address(List entries, const char *entry, const Host *address);
/* The user's own proxy for this host by the variables in `environment`, or NULL. */
const char *verdict_proxy(List environment, const Host *host, bool secure);
