#include "broker/daemon/catalog/catalog.h"

#include "broker/daemon/catalog/shape.h"
#include "broker/daemon/core/broker.h"
#include "protocol/base/log.h"
#include "protocol/json/splice.h"

#define CATALOG_VERSION 1
#define MAX_COMPARED_MEMBERS 64
/* An older place for `ui.resourceUri`, which SDKs still fill. */
#define FLAT_APP_URI "ui/resourceUri"

static bool tool_compile(Tool *tool, Error *error) {
    const Json *input = json_get(tool->definition, "inputSchema");
    const Json *output = json_get(tool->definition, "outputSchema");
    const Json *type = json_get(input, "type");
    if (tool->definition->len > TOOL_MAX_BYTES)
        return error_set(error, "its definition is over %zu bytes", TOOL_MAX_BYTES);
    if (!json_is(input, JSON_OBJECT) || (type && !json_string_is(type, "object")))
        return error_set(error, "its inputSchema is not the schema of an object");
    tool->input = schema_compile(input, error);
    if (!tool->input)
        return error_prefix(error, "its inputSchema cannot be used");
    if (!json_is(output, JSON_OBJECT))
        return true;
    tool->output = schema_compile(output, error);
    return tool->output || error_prefix(error, "its outputSchema cannot be used");
}

bool is_app_uri(const char *uri) {
    return strncasecmp(uri, APP_SCHEME, strlen(APP_SCHEME)) == 0;
}

static void read_extensions(Tool *tool) {
    const Json *support = json_get(json_get(tool->definition, "execution"), "taskSupport");
    const Json *meta = json_get(tool->definition, "_meta"), *ui = json_get(meta, "ui");
    const Json *visibility = json_get(ui, "visibility");
    AUTO_FREE char *uri = json_cstring(json_get(ui, "resourceUri") ?: json_get(meta, FLAT_APP_URI));
    tool->must_be_task = json_string_is(support, "required");
    tool->may_be_task = tool->must_be_task || json_string_is(support, "optional");
    tool->app_uri = uri && is_app_uri(uri) ? steal(&uri) : NULL;
    tool->for_model = tool->for_app = !json_is(visibility, JSON_ARRAY);
    JSON_EACH (who, visibility) {
        tool->for_model |= json_string_is(who, "model");
        tool->for_app |= json_string_is(who, "app");
    }
}

Tool *tool_new(Str definition) {
    Error error;
    Tool *tool = tool_ref(NEW(Tool));
    tool->definition = json_parse_copy(&tool->doc, definition, &error);
    tool->name = json_cstring(json_get(tool->definition, "name"));
    if (!tool->name || !tool->name[0] || strlen(tool->name) > TOOL_MAX_NAME_BYTES) {
        tool_unref(tool);
        return NULL;
    }
    SCOPED(Buf) canonical = {0};
    json_put_canonical(&canonical, tool->definition);
    tool->hash = digest_of(buf_str(&canonical));

    const Json *annotations = json_get(tool->definition, "annotations");
    tool->read_only_hint = json_is_true(json_get(annotations, "readOnlyHint"));
    tool->idempotent_hint = json_is_true(json_get(annotations, "idempotentHint"));
    read_extensions(tool);
    if (!tool_compile(tool, &error))
        tool->problem = xstrdup(error.text);
    return tool;
}

Tool *tool_ref(Tool *tool) {
    tool->references++;
    return tool;
}

void tool_unref(Tool *tool) {
    if (!tool || --tool->references > 0)
        return;
    schema_free(tool->input);
    schema_free(tool->output);
    json_doc_clear(&tool->doc);
    free(tool->name);
    free(tool->app_uri);
    free(tool->problem);
    free(tool);
}

/* The legacy era wants an object as output, so SDKs put any other schema under "result". */
static bool wraps(const Json *outer, const Json *inner) {
    const Json *properties = json_get(outer, "properties"),
               *result = json_get(properties, "result");
    JSON_EACH_MEMBER (key, value, outer)
        if (!json_string_in(key, LIST("$schema", "type", "properties", "required")))
            return false;
    return result && properties->count == 1 && json_equal(result, inner);
}

/* Whether `a` has every member of `b`. Only the legacy era has `execution`, which no model reads.
 */
static bool covers(const Tool *a, const Tool *b) {
    SCOPED(Buf) scratch = {0};
    JSON_EACH_MEMBER (key, value, b->definition) {
        const Json *other = json_get_str(a->definition, json_string(key, &scratch));
        if (other ? !json_equal(other, value) && !(json_string_is(key, "outputSchema") &&
                                                   (wraps(other, value) || wraps(value, other)))
                  : !json_string_is(key, "execution"))
            return false;
    }
    return true;
}

static bool differs_by_era(const Tool *a, const Tool *b) {
    return MAX(a->definition->count, b->definition->count) <= MAX_COMPARED_MEMBERS &&
           covers(a, b) && covers(b, a);
}

bool tool_same(const Tool *a, const Tool *b) {
    return a && b && (a == b || streq(a->hash.hex, b->hash.hex) || differs_by_era(a, b));
}

static void add_moved_app(Buf *out, const Json *meta, const char *uri) {
    json_open(out, "_meta", '{');
    json_add_members(out, meta, LIST("ui", FLAT_APP_URI));
    json_add_text(out, FLAT_APP_URI, json_get(meta, FLAT_APP_URI) ? uri : NULL);
    json_open(out, "ui", '{');
    json_add_members(out, json_get(meta, "ui"), LIST("resourceUri"));
    json_add_text(out, "resourceUri", uri);
    buf_puts(out, "}}");
}

void tool_add_members(Buf *out, const Tool *tool, const char *exposed_name, const char *app_uri,
                      Audience audience) {
    const Json *output_type = json_get(json_get(tool->definition, "outputSchema"), "type");
    bool too_new = !audience.stateless && !json_string_is(output_type, "object");
    /* Postern follows the task for such a client, which would otherwise refuse to call the tool. */
    bool eased = tool->must_be_task && !audience.stateless && !audience.tasks;
    bool moved = app_uri && !streq(app_uri, tool->app_uri);
    json_add_text(out, "name", exposed_name);
    shape_add_members(out, tool->definition, &tool_shape,
                      LIST("name", too_new ? "outputSchema" : "name", eased ? "execution" : "name",
                           moved ? "_meta" : "name"));
    json_add_raw(out, "execution", str(eased ? "{\"taskSupport\":\"optional\"}" : NULL));
    if (moved)
        add_moved_app(out, json_get(tool->definition, "_meta"), app_uri);
}

Catalog *catalog_new(const char *instructions) {
    Catalog *catalog = catalog_ref(NEW(Catalog));
    catalog->instructions =
        str_dup(mask_safe_head(broker.masker, str(instructions), INSTRUCTIONS_MAX_BYTES));
    return catalog;
}

Catalog *catalog_ref(Catalog *catalog) {
    catalog->references++;
    return catalog;
}

void catalog_unref(Catalog *catalog) {
    if (!catalog || --catalog->references > 0)
        return;
    VEC_EACH (tool, &catalog->tools)
        tool_unref(*tool);
    vec_clear(&catalog->tools);
    map_clear(&catalog->by_name);
    free(catalog->instructions);
    free(catalog);
}

Tool *catalog_find(const Catalog *catalog, const char *name) {
    return catalog ? map_get(&catalog->by_name, str(name)) : NULL;
}

void catalog_add(Catalog *catalog, Tool *tool) {
    vec_push(&catalog->tools, tool_ref(tool));
    map_put(&catalog->by_name, str(tool->name), tool);
    catalog->bytes += tool->definition->len;
    catalog->nodes += tool->definition->span;
    catalog->regex_bytes += schema_regex_bytes(tool->input) + schema_regex_bytes(tool->output);
}

bool catalog_add_listed(Catalog *catalog, const Json *tools, const Catalog *earlier, Error *error) {
    if (!json_is(tools, JSON_ARRAY))
        return error_set(error, "its list has no array of tools");
    size_t overlong = 0;
    JSON_EACH (definition, tools) {
        AUTO_FREE char *name = json_cstring(json_get(definition, "name"));
        if (!name || catalog_find(catalog, name))
            continue;
        if (strlen(name) > TOOL_MAX_NAME_BYTES) {
            overlong++;
            continue;
        }
        if (catalog->tools.count == CATALOG_MAX_TOOLS)
            return error_set(error, "it lists more than %d tools", CATALOG_MAX_TOOLS);
        if (catalog->bytes + definition->len > CATALOG_MAX_BYTES)
            return error_set(error, "its list is over %zu bytes", CATALOG_MAX_BYTES);
        if (catalog->nodes + definition->span > CATALOG_MAX_NODES)
            return error_set(error, "its list has more than %d keys and values", CATALOG_MAX_NODES);
        Tool *known = catalog_find(earlier, name);
        Tool *tool = known && str_equal(json_raw(known->definition), json_raw(definition))
                         ? tool_ref(known)
                         : tool_new(json_raw(definition));
        if (tool)
            catalog_add(catalog, tool);
        tool_unref(tool);
        if (catalog->regex_bytes > CATALOG_MAX_REGEX_BYTES)
            return error_set(error, "its tools' patterns compile to more than %zu bytes",
                             CATALOG_MAX_REGEX_BYTES);
    }
    if (overlong)
        log_line("tools left out for a name over %d bytes: %zu", TOOL_MAX_NAME_BYTES, overlong);
    return true;
}

Digest catalog_hash(const Catalog *catalog) {
    SCOPED(Buf) hashes = {0};
    VEC_EACH (tool, &catalog->tools)
        buf_puts(&hashes, (*tool)->hash.hex);
    return DIGEST_OF(str(catalog->instructions), buf_str(&hashes));
}

void catalog_add_tools_member(Buf *out, const Catalog *catalog) {
    json_open(out, "tools", '[');
    VEC_EACH (tool, &catalog->tools)
        json_add_spliced(out, json_raw((*tool)->definition));
    buf_putc(out, ']');
}

void catalog_encode(const Catalog *catalog, Buf *out) {
    buf_putc(out, '{');
    json_add_number(out, "version", CATALOG_VERSION);
    json_add_text(out, "instructions", catalog->instructions);
    catalog_add_tools_member(out, catalog);
    buf_putc(out, '}');
}

Catalog *catalog_decode(Str text, const Catalog *earlier, Error *error) {
    SCOPED(JsonDoc) doc = {0};
    const Json *root = json_parse(&doc, text, error);
    if (!root)
        return NULL;
    if (json_double(json_get(root, "version"), 0) != CATALOG_VERSION) {
        error_set(error, "it was stored by a newer version of Postern");
        return NULL;
    }
    AUTO_FREE char *instructions = json_cstring(json_get(root, "instructions"));
    AUTO(Catalog) *catalog = catalog_new(instructions);
    return catalog_add_listed(catalog, json_get(root, "tools"), earlier, error) ? steal(&catalog)
                                                                                : NULL;
}
