/* The identifiers in one schema document, and where its references lead. */
#pragma once

#include "broker/schema/keyword.h"
#include "protocol/base/map.h"

/* The root, or a subschema with an `$id`. */
typedef struct Resource {
    const Json *root;
    char *uri; /* NULL if the document gives none */
    SchemaDialect dialect;
    uint32_t number;
    Map anchors; /* name to schema */
} Resource;

/* `$recursiveAnchor` counts as a dynamic anchor with the empty name. */
typedef struct DynamicAnchor {
    const Json *schema;
    const Json *name; /* a string, or `true` */
} DynamicAnchor;

typedef struct SchemaPlace SchemaPlace;

typedef struct SchemaResolver {
    const Json *source;
    SchemaPlace *places; /* one for each node of the source */
    VEC(Resource *) resources;
    VEC(DynamicAnchor) dynamic_anchors;
    Map by_uri;
} SchemaResolver;

typedef struct Target {
    const Json *schema;
    const Resource *resource;
    const Json *dynamic_name; /* set if the reference named a dynamic anchor */
} Target;

/* Clear it even after a failure. */
bool resolver_scan(SchemaResolver *resolver, const Json *source, Error *error);
void resolver_clear(SchemaResolver *resolver);
/* NULL for a schema below an unknown keyword, which belongs to whatever holds it. */
const Resource *resolver_resource(const SchemaResolver *resolver, const Json *schema);
/* `reference` is the string of a reference keyword within `from`. */
bool resolver_follow(SchemaResolver *resolver, const Resource *from, const Json *reference,
                     Target *target, Error *error);
