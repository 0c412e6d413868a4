#include "broker/daemon/catalog/method.h"

#define JSON_TEXT(...) #__VA_ARGS__

/* clang-format off */
#define URI JSON_TEXT({"required":["uri"],"properties":{"uri":{"type":"string","maxLength":8192}}})

static const struct {
    const char *name, *result_member, *schema;
} methods[METHODS] = {
    [METHOD_LIST_RESOURCES] = {"resources/list", "resources", "{}"},
    [METHOD_LIST_TEMPLATES] = {"resources/templates/list", "resourceTemplates", "{}"},
    [METHOD_LIST_PROMPTS] = {"prompts/list", "prompts", "{}"},
    [METHOD_READ] = {"resources/read", "contents", URI},
    [METHOD_SUBSCRIBE] = {"resources/subscribe", NULL, URI},
    [METHOD_GET_PROMPT] = {"prompts/get", "messages", JSON_TEXT(
        {"required":["name"],"properties":{"name":{"type":"string"},"arguments":{"type":"object"}}})},
    [METHOD_COMPLETE] = {"completion/complete", "completion", JSON_TEXT(
        {"required":["ref","argument"],"properties":{"argument":{"type":"object"},"ref":{"anyOf":[
            {"required":["type","name"],"properties":{"type":{"const":"ref/prompt"},"name":{"type":"string"}}},
            {"required":["type","uri"],"properties":{"type":{"const":"ref/resource"},"uri":{"type":"string"}}}],
            "type":"object"}}})},
};
/* clang-format on */

Method method_of(const Rpc *rpc) {
    if (rpc_is(rpc, "tools/call"))
        return METHOD_TOOL;
    for (Method method = METHOD_TOOL + 1; method < METHODS; method++)
        if (rpc_is(rpc, methods[method].name))
            return method;
    return METHOD_TOOL;
}

Tool *method_tool(Method method) {
    static Tool *tools[METHODS];
    if (!tools[method]) {
        AUTO_FREE char *text = xprintf("{\"name\":\"%s\",\"inputSchema\":%s}", methods[method].name,
                                       methods[method].schema);
        tools[method] = must(tool_new(str(text)));
    }
    return tools[method];
}

const char *method_result_member(Method method) {
    return methods[method].result_member;
}

bool method_is_list(Method method) {
    return method >= METHOD_LIST_RESOURCES && method <= METHOD_LIST_PROMPTS;
}
