#include "protocol/config/agents.h"

#include "protocol/base/log.h"

const Json *agent_profiles(void) {
    static JsonDoc doc;
    Error error;
    if (!doc.nodes.count && !json_parse(&doc, str(agent_profiles_text), &error))
        log_fatal("the built-in profiles are damaged: %s", error.text);
    return doc.nodes.data;
}

const Json *agent_profile(const char *name) {
    return json_get(agent_profiles(), name) ?: json_get(agent_profiles(), "default");
}
