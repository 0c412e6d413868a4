/* A proxy may route or judge by these headers, so they must say what the body says. */
#include "broker/daemon/frontend/http/http.h"
#include "protocol/base/base64.h"

#include <event2/keyvalq_struct.h>

#define ENCODED_START "=?base64?"
#define ENCODED_END "?="
#define ANNOTATION "x-mcp-header"
#define PARAM_PREFIX "Mcp-Param-"

static bool decode(Buf *out, const char *header) {
    size_t len = strlen(header), wrapping = strlen(ENCODED_START ENCODED_END);
    if (len >= wrapping && starts_with(header, ENCODED_START) &&
        streq(header + len - strlen(ENCODED_END), ENCODED_END))
        return base64_read((Str){header + strlen(ENCODED_START), len - wrapping}, out);
    for (const char *at = header; *at; at++)
        if ((*at < ' ' && *at != '\t') || *at > '~')
            return false;
    buf_puts(out, header);
    return true;
}

static bool says(const char *header, const Json *value) {
    SCOPED(Buf) said = {0};
    SCOPED(Buf) scratch = {0};
    SCOPED(JsonDoc) doc = {0};
    if (!header || !decode(&said, header))
        return false;
    if (json_is(value, JSON_STRING))
        return str_equal(buf_str(&said), json_string(value, &scratch));
    const Json *parsed = json_parse(&doc, buf_str(&said), IGNORE_ERROR);
    return parsed && json_equal(parsed, value);
}

static bool refuse(HttpExchange *exchange, const char *name, const char *header) {
    return exchange_refuse(exchange, HTTP_BADREQUEST, RPC_HEADER_MISMATCH, "Header mismatch: %s %s",
                           name, header ? "does not match the body" : "is missing");
}

bool mirror_check(HttpExchange *exchange) {
    const Headers *headers = &exchange->headers;
    const Rpc *rpc = &exchange->rpc;
    const Json *meta = json_get(rpc->params, "_meta"), *name = rpc_subject(rpc);
    const Json *version = json_get(meta, MCP_META "protocolVersion");
    if (!json_is(version, JSON_STRING))
        return exchange_refuse(exchange, HTTP_BADREQUEST, RPC_INVALID_PARAMS,
                               "_meta lacks " MCP_META "protocolVersion");
    if (!headers->version || !json_string_is(version, headers->version))
        return refuse(exchange, "MCP-Protocol-Version", headers->version);
    if (!json_is(json_get(meta, MCP_META "clientCapabilities"), JSON_OBJECT))
        return exchange_refuse(exchange, HTTP_BADREQUEST, RPC_INVALID_PARAMS,
                               "_meta lacks " MCP_META "clientCapabilities");
    if (!headers->method || !rpc_is(rpc, headers->method))
        return refuse(exchange, "Mcp-Method", headers->method);
    return !json_is(name, JSON_STRING) || says(headers->name, name) ||
           refuse(exchange, "Mcp-Name", headers->name);
}

static bool check_param(HttpExchange *exchange, const char *suffix, const Json *value) {
    AUTO_FREE char *name = xprintf(PARAM_PREFIX "%s", suffix);
    const struct evkeyval *header;
    bool found = false;
    TAILQ_FOREACH (header, evhttp_request_get_input_headers(exchange->request), next) {
        if (strcasecmp(header->key, name) != 0)
            continue;
        if (found || !value || !says(header->value + strspn(header->value, " \t"), value))
            return refuse(exchange, name, header->value);
        found = true;
    }
    /* A value of the wrong type has no header, and is left for the schema to refuse. */
    return found || !value || json_is(value, JSON_NULL) || json_is(value, JSON_ARRAY) ||
           json_is(value, JSON_OBJECT) || refuse(exchange, name, NULL);
}

/* As deep as the definition, which JSON_MAX_DEPTH bounds. */
static bool check_properties(HttpExchange *exchange, const Json *schema, const Json *object) {
    SCOPED(Buf) scratch = {0};
    JSON_EACH_MEMBER (key, property, json_get(schema, "properties")) {
        AUTO_FREE char *suffix = json_cstring(json_get(property, ANNOTATION));
        if (!suffix && !json_get(property, "properties"))
            continue;
        const Json *value = json_get_str(object, json_string(key, &scratch));
        if ((suffix && !check_param(exchange, suffix, value)) ||
            !check_properties(exchange, property, value))
            return false;
    }
    return true;
}

bool mirror_check_arguments(HttpExchange *exchange, const Tool *tool) {
    return check_properties(exchange, json_get(tool->definition, "inputSchema"),
                            json_get(exchange->rpc.params, "arguments"));
}
