/* The headers in which the stateless era repeats parts of a request, for those that route it. */
#pragma once

#include "broker/mcp/rpc.h"

/* Adds Mcp-Method, Mcp-Name and each Mcp-Param-*. */
void mirror_add_headers(Strings *headers, const Rpc *request);
/* Notes which arguments a tool wants repeated. Fails if its `x-mcp-header`s break the rules. */
bool mirror_learn(const Json *tool, Error *error);
