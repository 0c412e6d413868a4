#include "broker/connector/remote/mirror.h"

#include "protocol/base/base64.h"
#include "protocol/base/map.h"

#include <ctype.h>

#define KEYWORD "x-mcp-header"
#define MAX_HEADERS 64
#define MAX_KEPT_BYTES (64 * MIB)

/* The input schemas of the tools that have the keyword, as text, by name. */
static Map schemas;
static size_t kept_bytes;

static bool is_plain(Str value) {
    for (size_t i = 0; i < value.len; i++)
        if (value.data[i] < ' ' || value.data[i] > '~')
            return false;
    return value.data[0] != ' ' && value.data[value.len - 1] != ' ' &&
           !(str_equal(str_head(value, 9), str("=?base64?")) &&
             str_equal(str_tail(value, 2), str("?=")));
}

static void add_header(Strings *headers, const char *prefix, Str name, const Json *value) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) header = {0};
    if (!value || value->type == JSON_NULL || value->type > JSON_STRING)
        return;
    Str text = value->type == JSON_STRING ? json_string(value, &scratch) : json_raw(value);
    /* To libcurl, "Name:" removes a header and "Name;" is an empty one. */
    buf_printf(&header, "%s%.*s%s", prefix, STR_FORMAT(name), text.len ? ": " : ";");
    if (json_is_integer(value) && json_decimal(value).exponent <= 15) {
        buf_printf(&header, "%.0f", json_double(value, 0));
    } else if (!text.len || is_plain(text)) {
        buf_put(&header, text);
    } else {
        buf_puts(&header, "=?base64?");
        base64_put(&header, text);
        buf_puts(&header, "?=");
    }
    strings_add_owned(headers, buf_take(&header));
}

static bool has_keyword(const Json *schema) {
    return schema && memmem(schema->data, schema->len, KEYWORD, strlen(KEYWORD));
}

static void add_arguments(Strings *headers, const Json *schema, const Json *value) {
    SCOPED(Buf) scratch = {0};
    if (json_get(schema, KEYWORD))
        add_header(headers, "Mcp-Param-", json_string(json_get(schema, KEYWORD), &scratch), value);
    JSON_EACH_MEMBER (name, property, json_get(schema, "properties"))
        if (has_keyword(property))
            add_arguments(headers, property, json_get_str(value, json_string(name, &scratch)));
}

void mirror_add_headers(Strings *headers, const Rpc *request) {
    SCOPED(Buf) scratch = {0};
    SCOPED(JsonDoc) doc = {0};
    const Json *name = rpc_subject(request);
    add_header(headers, "Mcp-Method", (Str){0}, request->method);
    add_header(headers, "Mcp-Name", (Str){0}, name);
    const char *schema =
        rpc_is(request, "tools/call") ? map_get(&schemas, json_string(name, &scratch)) : NULL;
    if (schema)
        add_arguments(headers, json_parse(&doc, str(schema), IGNORE_ERROR),
                      json_get(request->params, "arguments"));
}

static bool is_primitive(const Json *type) {
    bool any = json_string_is(type, "string") || json_string_is(type, "integer") ||
               json_string_is(type, "boolean");
    JSON_EACH (choice, type) {
        if (json_string_is(choice, "null"))
            continue;
        if (choice->type != JSON_STRING || !is_primitive(choice))
            return false;
        any = true;
    }
    return any;
}

static bool check_keyword(const Json *schema, Strings *seen, Error *error) {
    AUTO_FREE char *name = json_cstring(json_get(schema, KEYWORD));
    if (!name || !is_http_token(str(name)))
        return error_set(error, "an " KEYWORD " is not a header's name");
    if (!is_primitive(json_get(schema, "type")))
        return error_set(error, "an " KEYWORD " is not on a string, integer or boolean");
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (list_has(strings_list(seen), name))
        return error_set(error, "two arguments have the same " KEYWORD);
    strings_add(seen, name);
    return seen->count <= MAX_HEADERS ||
           error_set(error, "more than %d arguments have an " KEYWORD, MAX_HEADERS);
}

/* `reachable` says that only `properties` lead here. */
static bool check_schema(const Json *schema, bool reachable, Strings *seen, Error *error) {
    JSON_EACH (item, schema)
        if (!check_schema(item, false, seen, error))
            return false;
    JSON_EACH_MEMBER (key, value, schema) {
        bool ok = true;
        if (json_string_is(key, KEYWORD)) {
            ok = reachable ? check_keyword(schema, seen, error)
                           : error_set(error, "an " KEYWORD " is not on a plain property");
        } else if (json_string_in(key, LIST("properties", "patternProperties", "$defs",
                                            "definitions", "dependentSchemas"))) {
            JSON_EACH_MEMBER (name, inner, value)
                ok = ok && check_schema(inner, reachable && json_string_is(key, "properties"), seen,
                                        error);
        } else if (!json_string_in(key, LIST("default", "const", "enum", "examples"))) {
            ok = check_schema(value, false, seen, error);
        }
        if (!ok)
            return false;
    }
    return true;
}

bool mirror_learn(const Json *tool, Error *error) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Strings) seen = {0};
    const Json *schema = json_get(tool, "inputSchema");
    Str name = json_string(json_get(tool, "name"), &scratch);
    AUTO_FREE char *earlier = map_remove(&schemas, name);
    if (earlier)
        kept_bytes -= name.len + strlen(earlier);
    if (!has_keyword(schema))
        return true;
    if (!check_schema(schema, true, &seen, error))
        return false;
    if (kept_bytes + name.len + schema->len > MAX_KEPT_BYTES)
        return error_set(error, "too many tools have an " KEYWORD);
    kept_bytes += name.len + schema->len;
    map_put(&schemas, name, str_dup(json_raw(schema)));
    return true;
}
