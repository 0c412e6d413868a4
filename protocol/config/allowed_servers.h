/*
 * The guardrail servers.allowed: the programs and URLs that may be servers. A server's name counts
 * for nothing. Its entry is compared as it is written, so a variable cannot stand in for a part.
 */
#pragma once

#include "protocol/config/keys.h"

extern const Key allowed_server_entry;

/* Why no element of the checked list `allowed` covers this server, or NULL if one does. */
const char *allowed_servers_object(const Json *allowed, const Json *server);
