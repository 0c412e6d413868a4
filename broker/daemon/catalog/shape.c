#include "broker/daemon/catalog/shape.h"

#include "protocol/json/splice.h"

#include <fnmatch.h>

struct ListedShape {
    const char *key;
    JsonType type;
    bool (*holds)(const Json *value);
    const ListedShape
        *inner; /* an array's element, or an object's members up to one without a key */
};

static bool has_source(const Json *icon) {
    return json_is(json_get(icon, "src"), JSON_STRING);
}

static bool has_name(const Json *argument) {
    return json_is(json_get(argument, "name"), JSON_STRING);
}

static bool is_theme(const Json *value) {
    return json_string_in(value, LIST("light", "dark"));
}

static bool is_task_support(const Json *value) {
    return json_string_in(value, LIST("forbidden", "optional", "required"));
}

static bool is_role(const Json *value) {
    return json_string_in(value, LIST("user", "assistant"));
}

static bool is_priority(const Json *value) {
    return json_double(value, -1) >= 0 && json_double(value, -1) <= 1;
}

static bool is_zoned_time(const Json *value) {
    AUTO_FREE char *text = json_cstring(value);
    return text &&
           (fnmatch("*-*-*T*:*:*Z", text, 0) == 0 || fnmatch("*-*-*T*:*:*[+-]*:*", text, 0) == 0);
}

#define MEMBERS(...) .inner = ((const ListedShape[]){__VA_ARGS__, {0}})
#define ELEMENT(...) .inner = (&(const ListedShape){NULL, __VA_ARGS__})

static const ListedShape icon = {NULL, JSON_OBJECT, has_source,
                                 MEMBERS({"mimeType", JSON_STRING},
                                         {"theme", JSON_STRING, is_theme},
                                         {"sizes", JSON_ARRAY, ELEMENT(JSON_STRING)})};
static const ListedShape property = {NULL, JSON_OBJECT}; /* under any key */
static const ListedShape schema[] = {
    {"$schema", JSON_STRING},
    {"required", JSON_ARRAY, ELEMENT(JSON_STRING)},
    {"properties", JSON_OBJECT, .inner = &property},
    {0},
};
static const ListedShape of_every_entry[] = {
    {"title", JSON_STRING},
    {"description", JSON_STRING},
    {"_meta", JSON_OBJECT},
    {"icons", JSON_ARRAY, .inner = &icon},
    {0},
};

const ListedShape tool_shape = {MEMBERS(
    {"inputSchema", JSON_OBJECT, .inner = schema}, {"outputSchema", JSON_OBJECT, .inner = schema},
    {"execution", JSON_OBJECT, MEMBERS({"taskSupport", JSON_STRING, is_task_support})},
    {"annotations", JSON_OBJECT,
     MEMBERS({"title", JSON_STRING}, {"readOnlyHint", JSON_BOOL}, {"destructiveHint", JSON_BOOL},
             {"idempotentHint", JSON_BOOL}, {"openWorldHint", JSON_BOOL})})};

const ListedShape resource_shape = {
    MEMBERS({"mimeType", JSON_STRING}, {"size", JSON_NUMBER},
            {"annotations", JSON_OBJECT,
             MEMBERS({"audience", JSON_ARRAY, ELEMENT(JSON_STRING, is_role)},
                     {"priority", JSON_NUMBER, is_priority},
                     {"lastModified", JSON_STRING, is_zoned_time})})};

const ListedShape prompt_shape = {
    MEMBERS({"arguments", JSON_ARRAY,
             ELEMENT(JSON_OBJECT, has_name,
                     MEMBERS({"title", JSON_STRING}, {"description", JSON_STRING},
                             {"required", JSON_BOOL}))})};

static const ListedShape *find(const ListedShape *members, const Json *key) {
    if (members == &property)
        return members;
    for (; members->key; members++)
        if (json_string_is(key, members->key))
            return members;
    return NULL;
}

static bool fits(const Json *value, const ListedShape *shape) {
    return json_is(value, shape->type) && (!shape->holds || shape->holds(value));
}

static void put_value(Buf *out, const Json *value, const ListedShape *shape);

static void add_member(Buf *out, const Json *key, const Json *value, const ListedShape *shape) {
    bool is_boolean_schema = shape == &property && value->type == JSON_BOOL;
    if (shape && !fits(value, shape) && !is_boolean_schema)
        return;
    json_add_spliced(out, json_raw(key));
    buf_putc(out, ':');
    if (is_boolean_schema)
        buf_puts(out, json_is_true(value) ? "{}" : "{\"not\":{}}");
    else
        put_value(out, value, shape);
}

static void put_value(Buf *out, const Json *value, const ListedShape *shape) {
    if (!shape || !shape->inner) {
        buf_put(out, json_raw(value));
        return;
    }
    buf_putc(out, value->type == JSON_ARRAY ? '[' : '{');
    /* Clients insist on the type, and arguments are an object in any case. */
    if (shape->key && streq(shape->key, "inputSchema") && !json_get(value, "type"))
        json_add_text(out, "type", "object");
    JSON_EACH_MEMBER (key, member, value)
        add_member(out, key, member, find(shape->inner, key));
    JSON_EACH (item, value) {
        if (!fits(item, shape->inner))
            continue;
        json_put_comma(out);
        put_value(out, item, shape->inner);
    }
    buf_putc(out, value->type == JSON_ARRAY ? ']' : '}');
}

void shape_add_members(Buf *out, const Json *object, const ListedShape *shape, List except) {
    JSON_EACH_MEMBER (key, value, object)
        if (value->type != JSON_NULL && !json_string_in(key, except))
            add_member(out, key, value, find(shape->inner, key) ?: find(of_every_entry, key));
}
