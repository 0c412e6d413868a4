/* The requests besides tools/call that go to servers. Rules and records treat each as a read-only
 * tool that has the method's name, with its params as the arguments. */
#pragma once

#include "broker/daemon/catalog/catalog.h"
#include "broker/mcp/rpc.h"

typedef enum Method {
    METHOD_TOOL,
    METHOD_LIST_RESOURCES,
    METHOD_LIST_TEMPLATES,
    METHOD_LIST_PROMPTS,
    METHOD_READ,
    METHOD_SUBSCRIBE,
    METHOD_GET_PROMPT,
    METHOD_COMPLETE,
    METHODS
} Method;

/* METHOD_TOOL if it is none of the others. */
Method method_of(const Rpc *rpc);
Tool *method_tool(Method method);
/* The member that its result must have, as a list or an object. */
const char *method_result_member(Method method);
bool method_is_list(Method method);
