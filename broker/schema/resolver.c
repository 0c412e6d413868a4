#include "broker/schema/resolver.h"

#include "broker/schema/schema.h"
#include "broker/schema/uri.h"
#include "broker/schema/where.h"
#include "protocol/base/uri.h"
#include "protocol/json/splice.h"

#include <ctype.h>

struct SchemaPlace {
    Resource *resource;
    const Json *dynamic_name;
    const Json **children; /* sorted keys, or items; made when a pointer first passes through */
};

static bool scan(SchemaResolver *resolver, const Json *schema, Resource *resource, Error *error);

static SchemaPlace *place_of(const SchemaResolver *resolver, const Json *node) {
    return &resolver->places[node - resolver->source];
}

static bool uri_fits(const SchemaResolver *resolver, const Json *node, Str uri, Error *error) {
    if (uri.len > SCHEMA_MAX_URI_BYTES)
        return where_refuse(error, resolver->source, node, "the URI is longer than %zu bytes",
                            SCHEMA_MAX_URI_BYTES);
    return !memchr(uri.data, '\0', uri.len) ||
           where_refuse(error, resolver->source, node, "the URI has a NUL");
}

static Resource *resource_add(SchemaResolver *resolver, const Json *root, SchemaDialect dialect) {
    Resource *resource = NEW(Resource);
    *resource = (Resource){.root = root, .dialect = dialect};
    resource->number = (uint32_t)resolver->resources.count;
    return *vec_push(&resolver->resources, resource);
}

/* Generators repeat an identifier when they inline one type twice. The first one counts. */
static void put_first(Map *map, Str key, const void *value) {
    if (!map_get(map, key))
        map_put(map, key, (void *)value);
}

/* Moves *resource to the one that `id` starts, if it starts one. */
static bool scan_id(SchemaResolver *resolver, const Json *schema, const Json *id,
                    Resource **resource, Error *error) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) uri = {0};
    Str reference = json_string(id, &scratch), anchor = uri_take_fragment(&reference);
    if (reference.len > 0) {
        uri_resolve(&uri, str((*resource)->uri ?: ""), reference);
        if (!uri_fits(resolver, id, buf_str(&uri), error))
            return false;
        if (resolver->resources.count == SCHEMA_MAX_RESOURCES)
            return where_refuse(error, resolver->source, id, "more than %d schemas have a URI",
                                SCHEMA_MAX_RESOURCES);
        if (schema != resolver->source)
            *resource = resource_add(resolver, schema, (*resource)->dialect);
        (*resource)->uri = str_dup(buf_str(&uri));
        put_first(&resolver->by_uri, buf_str(&uri), *resource);
    }
    if (anchor.len > 0)
        put_first(&(*resource)->anchors, anchor, schema);
    return true;
}

static bool scan_dialect(SchemaResolver *resolver, const Json *uri, Resource *resource,
                         Error *error) {
    if (!uri || uri->type == JSON_NULL)
        return true;
    resource->dialect = dialect_named(uri);
    return resource->dialect ||
           where_refuse(error, resolver->source, uri,
                        "unknown dialect %.*s; use draft-07, 2019-09 or 2020-12",
                        STR_FORMAT(str_head(json_raw(uri), 200)));
}

static void scan_anchors(SchemaResolver *resolver, const Json *schema, const Keywords *keywords,
                         Resource *resource) {
    SCOPED(Buf) scratch = {0};
    const Json *plain = keywords->value[KEYWORD_ANCHOR];
    const Json *dynamic = keywords->value[KEYWORD_DYNAMIC_ANCHOR];
    const Json *recursive = keywords->value[KEYWORD_RECURSIVE_ANCHOR];
    if (plain)
        put_first(&resource->anchors, json_string(plain, &scratch), schema);
    if (dynamic)
        put_first(&resource->anchors, json_string(dynamic, &scratch), schema);
    else if (json_is_true(recursive) && schema == resource->root)
        dynamic = recursive;
    place_of(resolver, schema)->dynamic_name = dynamic;
    if (dynamic)
        vec_push(&resolver->dynamic_anchors, (DynamicAnchor){schema, dynamic});
}

static bool scan_keyword(SchemaResolver *resolver, KeywordShape shape, const Json *value,
                         Resource *resource, Error *error) {
    if (shape == SHAPE_SCHEMA_MAP)
        JSON_EACH_MEMBER (key, schema, value)
            if (!scan(resolver, schema, resource, error))
                return false;
    if (shape == SHAPE_SCHEMAS || shape == SHAPE_ITEMS)
        JSON_EACH (schema, value)
            if (!scan(resolver, schema, resource, error))
                return false;
    return (shape != SHAPE_SCHEMA && shape != SHAPE_ITEMS) ||
           scan(resolver, value, resource, error);
}

static bool scan(SchemaResolver *resolver, const Json *schema, Resource *resource, Error *error) {
    Keywords keywords;
    SchemaDialect outer = resource->dialect;
    keywords_read(&keywords, schema, outer);
    const Json *id = keywords.value[KEYWORD_ID] ?: keywords.value[KEYWORD_OLD_ID];
    /* In the drafts a `$ref` hides its siblings, but the document still needs its name. */
    bool hidden =
        (outer & DIALECT_DRAFTS) && keywords.value[KEYWORD_REF] && schema != resolver->source;
    if (id && !hidden && !scan_id(resolver, schema, id, &resource, error))
        return false;
    if (schema == resource->root && schema != resolver->source) {
        if (!scan_dialect(resolver, keywords.value[KEYWORD_SCHEMA], resource, error))
            return false;
        keywords_read(&keywords, schema, resource->dialect);
    }
    place_of(resolver, schema)->resource = resource;
    scan_anchors(resolver, schema, &keywords, resource);
    for (uint64_t left = keywords.present; left;) {
        Keyword keyword = keyword_take(&left);
        if (!scan_keyword(resolver, keyword_shape(keyword), keywords.value[keyword], resource,
                          error))
            return false;
    }
    return true;
}

bool resolver_scan(SchemaResolver *resolver, const Json *source, Error *error) {
    *resolver =
        (SchemaResolver){.source = source, .places = xalloc(source->span * sizeof(SchemaPlace))};
    Resource *root = resource_add(resolver, source, DIALECT_2020);
    return scan_dialect(resolver, json_get(source, "$schema"), root, error) &&
           scan(resolver, source, root, error);
}

void resolver_clear(SchemaResolver *resolver) {
    for (size_t i = 0; resolver->places && i < resolver->source->span; i++)
        if (resolver->places[i].children)
            free(resolver->places[i].children);
    VEC_EACH (resource, &resolver->resources) {
        map_clear(&(*resource)->anchors);
        free((*resource)->uri);
        free(*resource);
    }
    free(steal(&resolver->places));
    vec_clear(&resolver->resources);
    vec_clear(&resolver->dynamic_anchors);
    map_clear(&resolver->by_uri);
}

const Resource *resolver_resource(const SchemaResolver *resolver, const Json *schema) {
    return place_of(resolver, schema)->resource;
}

static const Json *item_at(SchemaPlace *place, const Json *array, const char *token) {
    if (!place->children) {
        const Json **next = place->children = xrealloc(NULL, array->count, sizeof(*next));
        JSON_EACH (item, array)
            *next++ = item;
    }
    char *end;
    unsigned long index = strtoul(token, &end, 10);
    bool plain = isdigit((unsigned char)token[0]) && !*end && (token[0] != '0' || !token[1]);
    return plain && index < array->count ? place->children[index] : NULL;
}

static int token_compare(const void *token, const void *key) {
    return json_string_compare(token, *(const Json *const *)key);
}

static const Json *member_at(SchemaPlace *place, const Json *object, const Buf *token) {
    if (!place->children)
        place->children = json_sorted_keys(object);
    SCOPED(Buf) text = {0};
    json_put_string(&text, buf_str(token));
    Json name = {text.data, (uint32_t)text.len, .type = JSON_STRING, .escaped = true};
    const Json **key = bsearch(&name, place->children, object->count, sizeof(*key), token_compare);
    return key ? *key + 1 : NULL;
}

static void follow_pointer(SchemaResolver *resolver, Str pointer, Target *target) {
    SCOPED(Buf) token = {0};
    for (size_t at = 0; at < pointer.len && target->schema;) {
        buf_resize(&token, 0);
        for (at++; at < pointer.len && pointer.data[at] != '/'; at++) {
            char byte = pointer.data[at], next = at + 1 < pointer.len ? pointer.data[at + 1] : '\0';
            bool escape = byte == '~' && (next == '0' || next == '1');
            buf_putc(&token, escape && next == '1' ? '/' : byte);
            at += escape;
        }
        const Json *parent = target->schema;
        SchemaPlace *place = place_of(resolver, parent);
        target->resource = place->resource ?: target->resource;
        target->schema = parent->type == JSON_OBJECT  ? member_at(place, parent, &token)
                         : parent->type == JSON_ARRAY ? item_at(place, parent, buf_text(&token))
                                                      : NULL;
    }
}

static void follow_fragment(SchemaResolver *resolver, const Buf *decoded, Target *target) {
    Str fragment = buf_str(decoded);
    if (fragment.len > 0 && fragment.data[0] == '/') {
        follow_pointer(resolver, fragment, target);
        return;
    }
    if (fragment.len > 0)
        target->schema = map_get(&target->resource->anchors, fragment);
    const Json *name = target->schema ? place_of(resolver, target->schema)->dynamic_name : NULL;
    if (json_is_true(name) ? fragment.len == 0 : json_string_is(name, buf_text(decoded)))
        target->dynamic_name = name;
}

bool resolver_follow(SchemaResolver *resolver, const Resource *from, const Json *reference,
                     Target *target, Error *error) {
    SCOPED(Buf) scratch = {0};
    SCOPED(Buf) text = {0};
    Str uri = json_string(reference, &scratch);
    if (!uri_fits(resolver, reference, uri, error))
        return false;
    Str fragment = uri_take_fragment(&uri), shown = str_head(json_raw(reference), 200);
    if (uri.len > 0) {
        uri_resolve(&text, str(from->uri ?: ""), uri);
        from = map_get(&resolver->by_uri, buf_str(&text));
    }
    if (!from)
        return where_refuse(error, resolver->source, reference,
                            "%.*s leads outside the schema, and nothing is fetched",
                            STR_FORMAT(shown));
    buf_resize(&text, 0);
    percent_decode(&text, fragment);
    *target = (Target){.schema = from->root, .resource = from};
    follow_fragment(resolver, &text, target);
    return target->schema || where_refuse(error, resolver->source, reference,
                                          "%.*s names nothing in the schema", STR_FORMAT(shown));
}
